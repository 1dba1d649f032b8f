# RBAC cannot keep each agent to its own node, so this does.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: mizzen-node
  labels: {{- include "mizzen-node.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [pods/status, nodes]}
  matchConditions:
    - name: agent
      expression: request.userInfo.username == 'system:serviceaccount:{{ .Release.Namespace }}:mizzen-node'
  variables:
    - name: node
      expression: "request.resource.resource == 'nodes' ? oldObject.metadata.name : dyn(oldObject).spec.nodeName"
  validations:
    - expression: variables.node in request.userInfo.extra['authentication.kubernetes.io/node-name']
      message: an agent may change only its own node and the pods on it
    - expression: >-
        object.metadata.?labels == oldObject.metadata.?labels && dyn(object).status == dyn(oldObject).status
      message: an agent may not change labels or status
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: mizzen-node
  labels: {{- include "mizzen-node.labels" . | nindent 4 }}
spec:
  policyName: mizzen-node
  validationActions: [Deny]
