object:
  apiVersion: v1
  kind: Service
  metadata: {name: cart, namespace: $name}
  spec:
    clusterIP: 10.96.0.1$n
    selector: {app: app}
    ports: [{name: tcp, port: 80, targetPort: 8080}]
shown_in: {address: $name/cart.$name.svc.cluster.local}
absent: null
created:
  service:
    name: cart
    namespace: $name
    hostname: cart.$name.svc.cluster.local
    addresses: [{address: 10.96.0.1$n}]
    ports: [{servicePort: 80, targetPort: 8080}]
edit: {spec: {ports: [{name: tcp, port: 81, targetPort: 9090}]}}
edited: {service: {ports: [{servicePort: 81, targetPort: 9090}]}}
irrelevant_edit: {metadata: {annotations: {example.com/note: changed}}}
