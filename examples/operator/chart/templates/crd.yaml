# A template, because the crds directory could not name the release's namespace.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: widgets.widgets.example.com
  annotations:
    helm.sh/resource-policy: keep
    {{ include "injection" . }}
spec:
  group: widgets.example.com
  names: {kind: Widget, plural: widgets}
  scope: Namespaced
  versions:
    - name: v1
      served: true
      storage: true
      subresources: {status: {}}
      schema:
        openAPIV3Schema:
          type: object
          required: [spec]
          properties:
            spec:
              type: object
              required: [size]
              properties:
                size: {type: string, pattern: "^[1-9][0-9]{0,5}x[1-9][0-9]{0,5}$"}
                color: {type: string}
            status: &status
              type: object
              properties:
                area: {type: integer}
{{- if .Values.webhooks }}
    - name: v2
      served: true
      storage: false
      subresources: {status: {}}
      schema:
        openAPIV3Schema:
          type: object
          required: [spec]
          properties:
            spec:
              type: object
              required: [width, height]
              properties:
                width: {type: integer, minimum: 1, maximum: 999999}
                height: {type: integer, minimum: 1, maximum: 999999}
                color: {type: string}
            status: *status
  conversion:
    strategy: Webhook
    webhook:
      conversionReviewVersions: [v1]
      clientConfig:
        service:
          name: {{ include "name" . }}
          namespace: {{ .Release.Namespace }}
          path: /convert
{{- end }}
