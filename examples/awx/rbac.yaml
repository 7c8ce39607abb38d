---
# Reading is all that audit needs.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: gpufleet-read
rules:
  - {apiGroups: [""], resources: [nodes, pods, events], verbs: [list]}
  - {apiGroups: [apps], resources: [daemonsets, deployments], verbs: [list]}
  - {apiGroups: [node.k8s.io], resources: [runtimeclasses], verbs: [list]}
  - {apiGroups: [resource.k8s.io], resources: [resourceslices], verbs: [list]}
  - {apiGroups: [nvidia.com], resources: [clusterpolicies, gpuclusters, nvidiadrivers], verbs: [list]}
---
# Taking nodes out of service, and back: site, reboot, migrate, rollback and upgrade.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: gpufleet-maintain
rules:
  - {apiGroups: [""], resources: [nodes], verbs: [get, patch]}
  - {apiGroups: [""], resources: [pods], verbs: [get, delete]}
  - {apiGroups: [""], resources: [pods/eviction], verbs: [create]}
  - {apiGroups: [apps], resources: [daemonsets], verbs: [get]}
  # patch takes kured's lock, which is an annotation.
  - {apiGroups: [apps], resources: [daemonsets], resourceNames: [kured], verbs: [patch]}
  - {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [list]}
  # To tell whether a controller of RKE2, k3s or k0s runs the operator's release.
  - {apiGroups: [helm.cattle.io], resources: [helmcharts], verbs: [list]}
  - {apiGroups: [helm.k0sproject.io], resources: [charts], verbs: [list]}
  # To find the pods of admission webhooks, which a drain must not leave without a node.
  - {apiGroups: [""], resources: [namespaces, services], verbs: [list]}
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
    verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: gpufleet-lease
  namespace: kube-system
rules:
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [gpufleet], verbs: [get, update]}
---
# Test pods, and the pods that try an image. Bound only in the namespaces that they run in.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: gpufleet-try
rules:
  - {apiGroups: [""], resources: [pods, events], verbs: [create]}
  - {apiGroups: [""], resources: [pods], verbs: [watch]}
  - {apiGroups: [""], resources: [pods/log], verbs: [get]}
  - {apiGroups: [resource.k8s.io], resources: [resourceclaims], verbs: [get, create, delete]}
  # To compare the driver's module options with the host's, and to see whether GitOps has brought a config.
  - {apiGroups: [""], resources: [configmaps], verbs: [get]}
  # Keeps GPU pods starting on nodes with their own toolkit.
  - {apiGroups: [apps], resources: [daemonsets], resourceNames: [gpufleet-cdi-hook], verbs: [create, patch]}
---
# For audit. It can only read.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: gpufleet-audit
  namespace: kube-system
---
# For site, reboot and verify.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: gpufleet-site
  namespace: kube-system
---
# For rollback, upgrade, patch, repair and retire, and for handoff and migrate under GitOps.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: gpufleet
  namespace: kube-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: gpufleet-read
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: gpufleet-read}
subjects:
  - {kind: ServiceAccount, name: gpufleet-audit, namespace: kube-system}
  - {kind: ServiceAccount, name: gpufleet-site, namespace: kube-system}
  - {kind: ServiceAccount, name: gpufleet, namespace: kube-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: gpufleet-maintain
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: gpufleet-maintain}
subjects:
  - {kind: ServiceAccount, name: gpufleet-site, namespace: kube-system}
  - {kind: ServiceAccount, name: gpufleet, namespace: kube-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: gpufleet-lease
  namespace: kube-system
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: gpufleet-lease}
subjects:
  - {kind: ServiceAccount, name: gpufleet-site, namespace: kube-system}
  - {kind: ServiceAccount, name: gpufleet, namespace: kube-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: gpufleet-try
  namespace: default
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: gpufleet-try}
subjects:
  - {kind: ServiceAccount, name: gpufleet-site, namespace: kube-system}
  - {kind: ServiceAccount, name: gpufleet, namespace: kube-system}
---
# A pod in this namespace can be root on any node, or use the operator's account.
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: gpufleet-try
  namespace: gpu-operator
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: gpufleet-try}
subjects:
  - {kind: ServiceAccount, name: gpufleet, namespace: kube-system}
