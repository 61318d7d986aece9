# The sibling shares Knative's namespace and service account, as net-istio's does.
apiVersion: v1
kind: Secret
metadata: {name: net-istio-webhook-certs, namespace: knative-serving}
---
apiVersion: v1
kind: Service
metadata: {name: net-istio-webhook, namespace: knative-serving}
spec:
  selector: {app: net-istio-webhook}
  ports: [{port: 443, targetPort: 8443}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: config.sibling.tenterhook.local}
webhooks:
  - name: config.sibling.tenterhook.local
    admissionReviewVersions: [v1]
    sideEffects: None
    objectSelector: {matchLabels: {app: net-istio-webhook}}
    clientConfig:
      service: {name: net-istio-webhook, namespace: knative-serving}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: net-istio-webhook, namespace: knative-serving}
spec:
  selector: {matchLabels: {app: net-istio-webhook}}
  template:
    metadata: {labels: {app: net-istio-webhook}}
    spec:
      serviceAccountName: controller
      containers:
        - name: webhook
          image: set-by-the-suite
          env: [{name: SYSTEM_NAMESPACE, value: knative-serving}]
          ports: [{containerPort: 8443}]
          readinessProbe: {httpGet: {scheme: HTTPS, port: 8443}}
