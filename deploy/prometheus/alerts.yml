groups:
  - name: streamgenre
    rules:
      # The daemon has already applied its hold times, so these three need no `for`.
      - alert: StreamgenreOffAir
        expr: streamgenre_alarm{kind=~"dead_air|no_programme|source_lost|stuck"} == 1
        labels: {severity: critical}
        annotations: {summary: "{{ $labels.source }} is off air: {{ $labels.kind }}"}
      - alert: StreamgenreAudioFault
        expr: streamgenre_alarm{kind!~"dead_air|no_programme|source_lost|stuck|recording_failed"} == 1
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.source }}: {{ $labels.kind }}"}
      - alert: StreamgenreRecordingFailing
        expr: streamgenre_alarm{kind="recording_failed"} == 1
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.source }} is not being recorded"}
      - alert: StreamgenreDown
        expr: up{job="streamgenre"} == 0
        for: 1m
        labels: {severity: critical}
        annotations: {summary: "The daemon does not answer"}
      - alert: StreamgenreBrokerLost
        expr: streamgenre_mqtt_connected == 0
        for: 1m
        labels: {severity: warning}
        annotations: {summary: "No connection to the MQTT broker"}
      - alert: StreamgenreLedgerFailing
        expr: streamgenre_ledger_ok == 0
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "The airtime ledger cannot be written"}
      - alert: StreamgenreNotificationsFailing
        expr: streamgenre_notify_ok == 0
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "Messages to {{ $labels.target }} do not get through"}
      - alert: StreamgenreReloadRefused
        expr: streamgenre_config_ok == 0
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "The settings on disk are bad, and the next start will fail"}
      - alert: StreamgenreDroppingAudio
        expr: rate(streamgenre_dropped_samples_total[2m]) > 0
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.source }} loses audio"}
      - alert: StreamgenreSlow
        expr: histogram_quantile(0.99, rate(streamgenre_latency_seconds_bucket[5m])) > 0.25
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "Estimates take over 250 ms"}
