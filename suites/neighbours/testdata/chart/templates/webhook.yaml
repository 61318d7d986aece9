{{- /* One file, because the Secret and the caBundle must share one generated CA. */}}
{{- $host := .Values.certificateHost | default (printf "webhook.%s.svc" .Release.Namespace) }}
{{- $ca := genCA "doorman-ca" 365 }}
{{- $pair := genSignedCert $host nil (list $host) 365 $ca }}
apiVersion: v1
kind: Secret
metadata:
  name: webhook-tls
type: kubernetes.io/tls
data:
  ca.crt: {{ b64enc $ca.Cert }}
  tls.crt: {{ b64enc $pair.Cert }}
  tls.key: {{ b64enc $pair.Key }}
---
apiVersion: v1
kind: Service
metadata:
  name: webhook
spec:
  selector:
    app: webhook
    track: {{ .Values.serviceTrack | default .Values.track }}
  ports:
    - name: https
      port: 443
      targetPort: {{ .Values.targetPort | default .Values.port }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: webhook
spec:
  replicas: 1
  selector:
    matchLabels:
      app: webhook
  template:
    metadata:
      labels:
        app: webhook
        track: {{ .Values.track }}
      annotations:
        checksum/certificate: {{ sha256sum $pair.Cert }}
    spec:
      hostNetwork: {{ .Values.hostNetwork }}
      containers:
        - name: webhook
          image: {{ .Values.image }}
          imagePullPolicy: IfNotPresent
          args: [--port={{ .Values.port }}, --cert-dir=/tls]
          ports:
            - name: https
              containerPort: {{ .Values.port }}
          readinessProbe:
            tcpSocket:
              port: {{ .Values.port }}
            periodSeconds: 1
          volumeMounts:
            - name: tls
              mountPath: /tls
      volumes:
        - name: tls
          secret:
            secretName: webhook-tls
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: {{ .Release.Namespace }}
webhooks:
  - name: {{ .Release.Namespace }}.example.com
    admissionReviewVersions: [v1]
    sideEffects: None
    clientConfig:
      caBundle: {{ b64enc $ca.Cert }}
      service:
        namespace: {{ .Release.Namespace }}
        name: webhook
        path: /validate
    namespaceSelector:
      matchLabels:
        kubernetes.io/metadata.name: {{ .Release.Namespace }}
    rules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [CREATE]
        resources: [configmaps]
