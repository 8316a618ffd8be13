# promtool test rules alerts_test.yml
# Each rule fires for the instance named bad, and stays quiet for the one named good.
rule_files: [alerts.yml]
evaluation_interval: 1m
tests:
  # An old gap is quiet.
  - interval: 1m
    input_series:
      - series: tickweave_channel_gaps_total{instance="bad",channel="itch"}
        values: 0 0 0 1x20
      - series: tickweave_channel_gaps_total{instance="good",channel="itch"}
        values: 3x23
      - series: tickweave_stream_gaps_total{instance="bad"}
        values: 0 0 0 1x20
      - series: tickweave_stream_gaps_total{instance="good"}
        values: 3x23
    alert_rule_test:
      - alertname: TickweaveUnrecoveredGap
        eval_time: 5m
        exp_alerts:
          - exp_labels: {instance: bad, severity: page, channel: itch}
            exp_annotations:
              summary: No line, region or re-request brought some messages
          - exp_labels: {instance: bad, severity: page}
            exp_annotations:
              summary: No line, region or re-request brought some messages
      - {alertname: TickweaveUnrecoveredGap, eval_time: 15m, exp_alerts: []}
  # An old conflict is quiet.
  - interval: 1m
    input_series:
      - series: tickweave_channel_conflicts_total{instance="bad"}
        values: 0 0 0 1x20
      - series: tickweave_channel_conflicts_total{instance="good"}
        values: 3x23
    alert_rule_test:
      - alertname: TickweaveConflict
        eval_time: 5m
        exp_alerts:
          - exp_labels: {instance: bad, severity: page}
            exp_annotations:
              summary: Two lines brought different messages under one number
      - {alertname: TickweaveConflict, eval_time: 15m, exp_alerts: []}
  # Old evictions are quiet.
  - interval: 1m
    input_series:
      - series: tickweave_stream_capacity_evictions_total{instance="bad"}
        values: 0 0 0 1x20
      - series: tickweave_stream_capacity_evictions_total{instance="good"}
        values: 3x23
    alert_rule_test:
      - alertname: TickweaveSaturated
        eval_time: 5m
        exp_alerts:
          - exp_labels: {instance: bad, severity: page}
            exp_annotations:
              summary: The cache is evicting inside its TTL, so duplicates may be emitted
      - {alertname: TickweaveSaturated, eval_time: 15m, exp_alerts: []}
  # An old bad frame is quiet.
  - interval: 1m
    input_series:
      - series: tickweave_source_unreadable_total{instance="bad"}
        values: 0 0 0 1x20
      - series: tickweave_region_unreadable_total{instance="far"}
        values: 0 0 0 1x20
      - series: tickweave_source_unreadable_total{instance="good"}
        values: 3x23
    alert_rule_test:
      - alertname: TickweaveUnreadableFrames
        eval_time: 5m
        exp_alerts:
          - exp_labels: {instance: bad, severity: page}
            exp_annotations:
              summary: A venue sends frames that cannot be read
          - exp_labels: {instance: far, severity: page}
            exp_annotations:
              summary: A venue sends frames that cannot be read
      - {alertname: TickweaveUnreadableFrames, eval_time: 15m, exp_alerts: []}
  # An old overflow is quiet.
  - interval: 1m
    input_series:
      - series: tickweave_channel_queue_overflows_total{instance="bad"}
        values: 0 0 0 1x20
      - series: tickweave_channel_queue_overflows_total{instance="good"}
        values: 3x23
    alert_rule_test:
      - alertname: TickweaveQueueOverflow
        eval_time: 5m
        exp_alerts:
          - exp_labels: {instance: bad, severity: page}
            exp_annotations:
              summary: The recovery queue is too small; raise queue_packets and queue_bytes
      - {alertname: TickweaveQueueOverflow, eval_time: 15m, exp_alerts: []}
  # Re-requests that succeed, and one recovery, are quiet.
  - interval: 1m
    input_series:
      - series: tickweave_channel_recoveries_total{instance="bad",channel="failing",kind="retransmission",result="FAILED"}
        values: 0+3x20
      - series: tickweave_channel_recoveries_total{instance="bad",channel="looping",kind="market",result="SUCCEEDED"}
        values: 0+3x20
      - series: tickweave_channel_recoveries_total{instance="good",kind="retransmission",result="SUCCEEDED"}
        values: 0+100x20
      - series: tickweave_channel_recoveries_total{instance="good",kind="market",result="SUCCEEDED"}
        values: 0x5 1x15
    alert_rule_test:
      - alertname: TickweaveRecoveryLoop
        eval_time: 8m
        exp_alerts:
          - exp_labels: {instance: bad, severity: page, channel: failing}
            exp_annotations:
              summary: A channel keeps going back into recovery
          - exp_labels: {instance: bad, severity: page, channel: looping}
            exp_annotations:
              summary: A channel keeps going back into recovery
  # A moment's staleness is quiet.
  - interval: 1m
    input_series:
      - series: tickweave_partition_stale{instance="bad"}
        values: 0 1x10
      - series: tickweave_partition_stale{instance="good"}
        values: 0x4 1 0x5
    alert_rule_test:
      - alertname: TickweavePartitionStale
        eval_time: 5m
        exp_alerts:
          - exp_labels: {instance: bad, severity: page}
            exp_annotations:
              summary: A partition's VWAP is behind its exchange
  # An old loss is quiet.
  - interval: 1m
    input_series:
      - series: tickweave_unarchived_total{instance="bad",job="node"}
        values: 0 0 0 1x20
      - series: tickweave_unarchived_total{instance="good",job="node"}
        values: 3x23
      - series: tickweave_store_unjournalled_total{instance="bad"}
        values: 0 0 0 1x20
      - series: tickweave_store_unjournalled_total{instance="good"}
        values: 3x23
    alert_rule_test:
      - alertname: TickweaveArchiveLoss
        eval_time: 5m
        exp_alerts:
          - exp_labels: {instance: bad, severity: page, job: node}
            exp_annotations:
              summary: The disk is full, failing or too slow, and an archive or journal has a hole
          - exp_labels: {instance: bad, severity: page}
            exp_annotations:
              summary: The disk is full, failing or too slow, and an archive or journal has a hole
      - {alertname: TickweaveArchiveLoss, eval_time: 15m, exp_alerts: []}
  # A moment's silence is quiet.
  - interval: 1m
    input_series:
      - series: tickweave_region_status{instance="bad",region="tokyo",state="ACTIVE"}
        values: 1 0x10
      - series: tickweave_region_status{instance="good",region="tokyo",state="ACTIVE"}
        values: 1x4 0 1x5
    alert_rule_test:
      - alertname: TickweaveRegionSilent
        eval_time: 5m
        exp_alerts:
          - exp_labels: {instance: bad, severity: page, region: tokyo, state: ACTIVE}
            exp_annotations:
              summary: A region is silent, or has never been heard
  # A moment's silence is quiet.
  - interval: 1m
    input_series:
      - series: tickweave_line_status{instance="bad",state="ACTIVE"}
        values: 0x10
      - series: tickweave_line_status{instance="good",state="ACTIVE"}
        values: 1x4 0 1x5
    alert_rule_test:
      - alertname: TickweaveLineSilent
        eval_time: 5m
        exp_alerts:
          - exp_labels: {instance: bad, severity: page, state: ACTIVE}
            exp_annotations:
              summary: A line is silent, or has never been heard
  # A reconnect is quiet.
  - interval: 1m
    input_series:
      - series: tickweave_source_connected{instance="bad"}
        values: 1 0x10
      - series: tickweave_source_connected{instance="good"}
        values: 1x4 0 1x5
    alert_rule_test:
      - alertname: TickweaveSourceDisconnected
        eval_time: 5m
        exp_alerts:
          - exp_labels: {instance: bad, severity: ticket}
            exp_annotations:
              summary: A venue's WebSocket is not connected
  # Other issues are quiet.
  - interval: 1m
    input_series:
      - series: tickweave_channel_issues_total{instance="bad",kind="SOCKET_DROPS"}
        values: 0 0 0 1x20
      - series: tickweave_channel_issues_total{instance="good",kind="SOCKET_SETUP"}
        values: 0 0 0 1x20
    alert_rule_test:
      - alertname: TickweaveSocketDrops
        eval_time: 5m
        exp_alerts:
          - exp_labels: {instance: bad, severity: ticket, kind: SOCKET_DROPS}
            exp_annotations:
              summary: The kernel dropped datagrams; raise receive_buffer_bytes
      - {alertname: TickweaveSocketDrops, eval_time: 15m, exp_alerts: []}
  # A few inversions are quiet.
  - interval: 1m
    input_series:
      - series: tickweave_region_inverted_arrivals_total{instance="bad"}
        values: 0+400x10
      - series: tickweave_region_inverted_arrivals_total{instance="good"}
        values: 0+5x10
      - series: tickweave_region_messages_total{instance="bad"}
        values: 0+1000x10
      - series: tickweave_region_messages_total{instance="good"}
        values: 0+1000x10
    alert_rule_test:
      - alertname: TickweaveInvertedClock
        eval_time: 8m
        exp_alerts:
          - exp_labels: {instance: bad, severity: ticket}
            exp_annotations:
              summary: A region's copies are stamped before those that beat them; check its clock
  # A peer's restart is quiet.
  - interval: 1m
    input_series:
      - series: tickweave_peer_unreachable{instance="bad"}
        values: 0 1x10
      - series: tickweave_peer_unreachable{instance="good"}
        values: 0x4 1 0x5
    alert_rule_test:
      - alertname: TickweaveNoStandby
        eval_time: 5m
        exp_alerts:
          - exp_labels: {instance: bad, severity: page}
            exp_annotations:
              summary: A processor cannot read its peer
  # A reload that mends it is quiet.
  - interval: 1m
    input_series:
      - series: tickweave_partition_peer_agreement{instance="bad",state="same"}
        values: 1 0x10
      - series: tickweave_partition_peer_agreement{instance="good",state="same"}
        values: 1x3 0 0 1x5
    alert_rule_test:
      - alertname: TickweaveStandbyDiverged
        eval_time: 5m
        exp_alerts:
          - exp_labels: {instance: bad, severity: page, state: same}
            exp_annotations:
              summary: A processor and its peer hold different sums
  # A restart is quiet.
  - interval: 1m
    input_series:
      - series: up{instance="bad",job="tickweave"}
        values: 1 0x10
      - series: up{instance="good",job="tickweave"}
        values: 1x4 0 1x5
      - series: tickweave_live{instance="bad"}
        values: 1 0x10
      - series: tickweave_live{instance="good"}
        values: 1x10
    alert_rule_test:
      - alertname: TickweaveDown
        eval_time: 5m
        exp_alerts:
          - exp_labels: {instance: bad, severity: page, job: tickweave}
            exp_annotations:
              summary: A process does not answer, or its feed's thread is stuck
          - exp_labels: {instance: bad, severity: page}
            exp_annotations:
              summary: A process does not answer, or its feed's thread is stuck
