rule_files: [alerts.yml]

tests:
  - name: alarms fire at once, each with its own severity
    interval: 1m
    input_series:
      - {series: 'streamgenre_alarm{source="a",kind="dead_air"}', values: 0 1 0}
      - {series: 'streamgenre_alarm{source="b",kind="clipping"}', values: 0 1 0}
    alert_rule_test:
      - eval_time: 1m
        alertname: StreamgenreOffAir
        exp_alerts:
          - exp_labels: {severity: critical, source: a, kind: dead_air}
            exp_annotations: {summary: "a is off air: dead_air"}
      - eval_time: 1m
        alertname: StreamgenreAudioFault
        exp_alerts:
          - exp_labels: {severity: warning, source: b, kind: clipping}
            exp_annotations: {summary: "b: clipping"}
      - {eval_time: 2m, alertname: StreamgenreOffAir}
      - {eval_time: 2m, alertname: StreamgenreAudioFault}

  - name: a stuck playout is off air, a failing recording is no audio fault
    interval: 1m
    input_series:
      - {series: 'streamgenre_alarm{source="a",kind="stuck"}', values: 0 1}
      - {series: 'streamgenre_alarm{source="b",kind="dropouts"}', values: 0 1}
      - {series: 'streamgenre_alarm{source="c",kind="low_level"}', values: 0 1}
      - {series: 'streamgenre_alarm{source="d",kind="recording_failed"}', values: 0 1}
    alert_rule_test:
      - eval_time: 1m
        alertname: StreamgenreOffAir
        exp_alerts:
          - exp_labels: {severity: critical, source: a, kind: stuck}
            exp_annotations: {summary: "a is off air: stuck"}
      - eval_time: 1m
        alertname: StreamgenreAudioFault
        exp_alerts:
          - exp_labels: {severity: warning, source: b, kind: dropouts}
            exp_annotations: {summary: "b: dropouts"}
          - exp_labels: {severity: warning, source: c, kind: low_level}
            exp_annotations: {summary: "c: low_level"}
      - eval_time: 1m
        alertname: StreamgenreRecordingFailing
        exp_alerts:
          - exp_labels: {severity: warning, source: d, kind: recording_failed}
            exp_annotations: {summary: d is not being recorded}

  - name: health alerts wait, and then fire
    interval: 1m
    input_series:
      - {series: 'up{job="streamgenre"}', values: 1 0x10}
      - {series: streamgenre_mqtt_connected, values: 1 0x10}
      - {series: streamgenre_ledger_ok, values: 1 0x10}
      - {series: streamgenre_config_ok, values: 1 0x10}
      - {series: 'streamgenre_notify_ok{target="mailto-1"}', values: 1 0x10}
    alert_rule_test:
      - {eval_time: 5m, alertname: StreamgenreNotificationsFailing}
      - eval_time: 6m
        alertname: StreamgenreNotificationsFailing
        exp_alerts:
          - exp_labels: {severity: warning, target: mailto-1}
            exp_annotations: {summary: Messages to mailto-1 do not get through}
      - {eval_time: 1m, alertname: StreamgenreDown}
      - {eval_time: 1m, alertname: StreamgenreBrokerLost}
      - {eval_time: 5m, alertname: StreamgenreLedgerFailing}
      - {eval_time: 5m, alertname: StreamgenreReloadRefused}
      - eval_time: 2m
        alertname: StreamgenreDown
        exp_alerts:
          - exp_labels: {severity: critical, job: streamgenre}
            exp_annotations: {summary: The daemon does not answer}
      - eval_time: 2m
        alertname: StreamgenreBrokerLost
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: No connection to the MQTT broker}
      - eval_time: 6m
        alertname: StreamgenreLedgerFailing
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: The airtime ledger cannot be written}
      - eval_time: 6m
        alertname: StreamgenreReloadRefused
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: "The settings on disk are bad, and the next start will fail"}

  - name: only lasting drops and delays count
    interval: 1m
    input_series:
      - {series: 'streamgenre_dropped_samples_total{source="once"}', values: 0 0 48000x20}
      - {series: 'streamgenre_dropped_samples_total{source="always"}', values: 0+48000x20}
      - {series: 'streamgenre_latency_seconds_bucket{instance="slow",le="0.25"}', values: 0+50x20}
      - {series: 'streamgenre_latency_seconds_bucket{instance="slow",le="1.0"}', values: 0+60x20}
      - {series: 'streamgenre_latency_seconds_bucket{instance="slow",le="+Inf"}', values: 0+60x20}
      - {series: 'streamgenre_latency_seconds_bucket{instance="quick",le="0.25"}', values: 0+60x20}
      - {series: 'streamgenre_latency_seconds_bucket{instance="quick",le="+Inf"}', values: 0+60x20}
    alert_rule_test:
      - eval_time: 7m
        alertname: StreamgenreDroppingAudio
        exp_alerts:
          - exp_labels: {severity: warning, source: always}
            exp_annotations: {summary: always loses audio}
      - eval_time: 15m
        alertname: StreamgenreSlow
        exp_alerts:
          - exp_labels: {severity: warning, instance: slow}
            exp_annotations: {summary: Estimates take over 250 ms}
