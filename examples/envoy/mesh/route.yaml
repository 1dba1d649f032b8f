apiVersion: networking.istio.io/v1
kind: VirtualService
metadata:
  name: hello
  namespace: demo
spec:
  hosts: [hello.example]
  http:
    - route:
        - destination: {host: hello.example, subset: blue}
          weight: 100
        - destination: {host: hello.example, subset: green}
          weight: 0
