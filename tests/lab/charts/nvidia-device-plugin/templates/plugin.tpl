{{- $name := include "name" . }}
{{- $full := .Values.fullnameOverride | default (ternary .Release.Name (print .Release.Name "-" $name) (contains $name .Release.Name)) }}
{{- $config := .Values.config }}
{{- $configMap := $config.name | default (ternary "" (print $full "-configs") (empty $config.map)) }}
{{- if $config.map }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $configMap }}
  namespace: {{ include "namespace" . }}
  labels: {{- include "labels" . | nindent 4 }}
data: {{ toJson $config.map }}
{{- end }}

{{- $sets := list }}
{{- if .Values.devicePlugin.enabled }}
{{- $sets = append $sets (dict "suffix" "" "program" "nvidia-device-plugin" "container" "nvidia-device-plugin-ctr") }}
{{- $sets = append $sets (dict "suffix" "-mps-control-daemon" "program" "idle" "container" "mps-control-daemon-ctr" "nodes" (dict "nvidia.com/mps.capable" "true")) }}
{{- end }}
{{- if .Values.gfd.enabled }}
{{- $sets = append $sets (dict "suffix" "-gpu-feature-discovery" "program" "gpu-feature-discovery" "container" "gpu-feature-discovery-ctr") }}
{{- end }}
{{- /* As upstream, all three have the same selector. */}}
{{- $selector := dict "app.kubernetes.io/name" $name "app.kubernetes.io/instance" .Release.Name }}
{{- $env := dict "NVIDIA_VISIBLE_DEVICES" "all" "MIG_STRATEGY" .Values.migStrategy "DEVICE_LIST_STRATEGY" .Values.deviceListStrategy "NVIDIA_DRIVER_ROOT" (.Values.nvidiaDriverRoot | default "/") "NVIDIA_CDI_HOOK_PATH" .Values.cdi.nvidiaHookPath "DEFAULT_CONFIG" $config.default "FALLBACK_STRATEGIES" (join "," $config.fallbackStrategies) }}
{{- range $sets }}
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: {{ print $full .suffix | trunc 63 }}
  namespace: {{ include "namespace" $ }}
  labels: {{- include "labels" $ | nindent 4 }}
spec:
  selector:
    matchLabels: {{ toJson $selector }}
  template:
    metadata:
      labels: {{ toJson $selector }}
      annotations:
        checksum/config: {{ toJson $config.map | sha256sum | quote }}
    spec:
      {{- with $.Values.runtimeClassName }}
      runtimeClassName: {{ . }}
      {{- end }}
      {{- pick $.Values "priorityClassName" "imagePullSecrets" "tolerations" "affinity" | toYaml | nindent 6 }}
      nodeSelector: {{ toJson (merge (dict) (.nodes | default dict) $.Values.nodeSelector) }}
      containers:
        - name: {{ .container }}
          image: {{ include "image" $ }}
          command: [{{ .program }}]
          {{- if eq .program "idle" }}
          securityContext: {privileged: true}
          {{- else if $.Values.securityContext }}
          securityContext: {{ toJson $.Values.securityContext }}
          {{- else if eq .program "gpu-feature-discovery" }}
          securityContext: {privileged: true}
          {{- else if or (ne ($.Values.migStrategy | default "none") "none") (eq ($.Values.deviceListStrategy | default "") "volume-mounts") }}
          securityContext: {capabilities: {add: [SYS_ADMIN]}}
          {{- end }}
          env:
            {{- range $key, $value := $env }}
            {{- if $value }}
            - {name: {{ $key }}, value: {{ quote $value }}}
            {{- end }}
            {{- end }}
          volumeMounts:
            - {name: driver-root, mountPath: /driver-root, readOnly: true}
            {{- if $configMap }}
            - {name: available-configs, mountPath: /available-configs}
            {{- end }}
      volumes:
        - name: driver-root
          hostPath: {path: {{ $env.NVIDIA_DRIVER_ROOT }}, type: Directory}
        {{- if $configMap }}
        - name: available-configs
          configMap: {name: {{ $configMap }}}
        {{- end }}
{{- end }}
