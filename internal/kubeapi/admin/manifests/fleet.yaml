apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: nodepatches.keelson.dev}
spec:
  group: keelson.dev
  scope: Cluster
  names: {kind: NodePatch, listKind: NodePatchList, plural: nodepatches, singular: nodepatch}
  versions:
    - name: v1alpha1
      served: true
      storage: true
      additionalPrinterColumns:
        - {name: Max Unavailable, type: integer, jsonPath: .spec.maxUnavailable}
        - {name: Paused, type: boolean, jsonPath: .spec.paused}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          description: A patch to the machine config of the Keelson nodes that it selects. `keelson cluster status` shows its rollout.
          type: object
          required: [spec]
          properties:
            spec:
              type: object
              required: [nodeSelector, patch]
              properties:
                nodeSelector:
                  description: A label selector. An empty one selects every node that has opted in.
                  type: object
                  # Pruning a mistyped field would leave a selector that matches every node. Keep it, so that nodes reject it.
                  x-kubernetes-preserve-unknown-fields: true
                  properties:
                    matchLabels: {type: object, additionalProperties: {type: string}}
                    matchExpressions:
                      type: array
                      items:
                        type: object
                        required: [key, operator]
                        properties:
                          key: {type: string}
                          operator: {type: string, enum: [In, NotIn, Exists, DoesNotExist]}
                          values: {type: array, items: {type: string}}
                patch:
                  description: The text of a patch file, of up to 64 KiB. Every node can read it.
                  type: string
                maxUnavailable:
                  description: How many kubelets may restart at the same time. Nodes update one at a time until one succeeds.
                  type: integer
                  format: int32
                  minimum: 1
                  default: 1
                paused:
                  description: Stop further nodes from starting to apply the patch.
                  type: boolean
                  default: false
                drain:
                  description: Drain each node before its kubelet restarts, and uncordon it afterwards.
                  type: boolean
                  default: false
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: "keelson:read-patches"}
rules: [{apiGroups: [keelson.dev], resources: [nodepatches], verbs: [get, list, watch]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: "keelson:read-patches"}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "keelson:read-patches"}
subjects: [{apiGroup: rbac.authorization.k8s.io, kind: Group, name: "system:nodes"}]
---
# Nodes coordinate rollouts and report results in this namespace. Every node can write to it, so store nothing else here.
apiVersion: v1
kind: Namespace
metadata: {name: keelson-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: "keelson:take-turns", namespace: keelson-system}
rules: [{apiGroups: [""], resources: [configmaps], verbs: [get, list, watch, create, update]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: "keelson:take-turns", namespace: keelson-system}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: "keelson:take-turns"}
subjects: [{apiGroup: rbac.authorization.k8s.io, kind: Group, name: "system:nodes"}]
