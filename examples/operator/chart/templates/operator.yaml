{{- $name := include "name" . }}
{{- $openshift := eq .Values.certificateFrom "openshift" }}
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
  {{- if $openshift }}
  annotations:
    service.beta.openshift.io/serving-cert-secret-name: {{ $name }}-tls
  {{- end }}
spec:
  selector: {app.kubernetes.io/instance: {{ $name }}}
  ports:
    - {port: 443, targetPort: 9443}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}
spec:
  selector:
    matchLabels: {app.kubernetes.io/instance: {{ $name }}}
  template:
    metadata:
      labels: {app.kubernetes.io/instance: {{ $name }}}
    spec:
      serviceAccountName: {{ $name }}
      containers:
        - name: operator
          image: {{ .Values.image | quote }}
          args:
            - --name={{ $name }}
            - --namespace={{ .Release.Namespace }}
            - --webhooks={{ .Values.webhooks }}
            {{- if $openshift }}
            - --cert-dir=/certs
            {{- else }}
            - --cert-secret={{ $name }}-tls
            {{- end }}
          readinessProbe:
            httpGet: {path: /readyz, port: 8081}
            periodSeconds: 2
            timeoutSeconds: 5
          securityContext:
            runAsNonRoot: true
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
      {{- if $openshift }}
          volumeMounts:
            - {name: certs, mountPath: /certs, readOnly: true}
      volumes:
        - name: certs
          secret: {secretName: {{ $name }}-tls}
      {{- end }}
