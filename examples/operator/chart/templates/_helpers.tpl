{{- define "name" -}}
{{ .Release.Name }}-widgets
{{- end }}

{{- define "injection" -}}
{{- if eq .Values.certificateFrom "openshift" -}}
service.beta.openshift.io/inject-cabundle: "true"
{{- end }}
{{- end }}
