{{- if .Values.webhooks }}
{{- range $verb, $kind := dict "mutate" "Mutating" "validate" "Validating" }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: {{ $kind }}WebhookConfiguration
metadata:
  name: {{ include "name" $ }}
  annotations:
    {{ include "injection" $ }}
webhooks:
  - name: {{ $verb }}.widgets.example.com
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: Fail
    clientConfig:
      service:
        name: {{ include "name" $ }}
        namespace: {{ $.Release.Namespace }}
        path: /{{ $verb }}-widgets-example-com-v1-widget
    rules:
      - apiGroups: [widgets.example.com]
        apiVersions: [v1]
        resources: [widgets]
        operations: [CREATE, UPDATE]
{{- end }}
{{- end }}
