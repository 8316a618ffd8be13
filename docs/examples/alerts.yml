# Alert rules for every role of `tickweave run`, for a scrape every 15 seconds or faster.
# A venue that closes makes its lines silent and its partitions stale: mute those hours in
# Alertmanager. alerts_test.yml shows each rule firing, and staying quiet.
groups:
  - name: tickweave-data
    rules:
      - alert: TickweaveUnrecoveredGap
        expr: >-
          increase(tickweave_channel_gaps_total[5m]) > 0
          or increase(tickweave_stream_gaps_total[5m]) > 0
        labels: {severity: page}
        annotations:
          summary: No line, region or re-request brought some messages
      - alert: TickweaveConflict
        expr: increase(tickweave_channel_conflicts_total[5m]) > 0
        labels: {severity: page}
        annotations:
          summary: Two lines brought different messages under one number
      - alert: TickweaveSaturated
        # The `saturated` gauge never clears, so this follows the evictions.
        expr: increase(tickweave_stream_capacity_evictions_total[5m]) > 0
        labels: {severity: page}
        annotations:
          summary: The cache is evicting inside its TTL, so duplicates may be emitted
      - alert: TickweaveUnreadableFrames
        expr: >-
          increase(tickweave_source_unreadable_total[5m]) > 0
          or increase(tickweave_region_unreadable_total[5m]) > 0
        labels: {severity: page}
        annotations:
          summary: A venue sends frames that cannot be read
      - alert: TickweaveQueueOverflow
        expr: increase(tickweave_channel_queue_overflows_total[5m]) > 0
        labels: {severity: page}
        annotations:
          summary: The recovery queue is too small; raise queue_packets and queue_bytes
      - alert: TickweaveRecoveryLoop
        # Re-requests that succeed are routine. Rebuilding the books again and again is not.
        expr: >-
          sum without (kind, result) (
            increase(tickweave_channel_recoveries_total{result!="SUCCEEDED"}[5m])
            or increase(tickweave_channel_recoveries_total{kind!="retransmission"}[5m])
          ) > 5
        for: 1m
        labels: {severity: page}
        annotations:
          summary: A channel keeps going back into recovery
      - alert: TickweavePartitionStale
        expr: tickweave_partition_stale == 1
        for: 1m
        labels: {severity: page}
        annotations:
          summary: A partition's VWAP is behind its exchange
      - alert: TickweaveArchiveLoss
        expr: >-
          increase(tickweave_unarchived_total[5m]) > 0
          or increase(tickweave_store_unjournalled_total[5m]) > 0
        labels: {severity: page}
        annotations:
          summary: The disk is full, failing or too slow, and an archive or journal has a hole

  - name: tickweave-redundancy
    rules:
      - alert: TickweaveRegionSilent
        expr: tickweave_region_status{state="ACTIVE"} == 0
        for: 1m
        labels: {severity: page}
        annotations:
          summary: A region is silent, or has never been heard
      - alert: TickweaveLineSilent
        expr: tickweave_line_status{state="ACTIVE"} == 0
        for: 1m
        labels: {severity: page}
        annotations:
          summary: A line is silent, or has never been heard
      - alert: TickweaveSourceDisconnected
        expr: tickweave_source_connected == 0
        for: 1m
        labels: {severity: ticket}
        annotations:
          summary: A venue's WebSocket is not connected
      - alert: TickweaveSocketDrops
        # The issue is raised for a recovery socket too, which the lines' own counts leave out.
        expr: increase(tickweave_channel_issues_total{kind="SOCKET_DROPS"}[5m]) > 0
        labels: {severity: ticket}
        annotations:
          summary: The kernel dropped datagrams; raise receive_buffer_bytes
      - alert: TickweaveInvertedClock
        # Regions that are nearly level invert a few copies by chance.
        expr: >-
          rate(tickweave_region_inverted_arrivals_total[2m])
          > 0.05 * rate(tickweave_region_messages_total[2m])
        for: 2m
        labels: {severity: ticket}
        annotations:
          summary: A region's copies are stamped before those that beat them; check its clock
      - alert: TickweaveNoStandby
        expr: tickweave_peer_unreachable == 1
        for: 1m
        labels: {severity: page}
        annotations:
          summary: A processor cannot read its peer
      - alert: TickweaveStandbyDiverged
        # The worse of the two reloads by itself, well within this time.
        expr: tickweave_partition_peer_agreement{state="same"} == 0
        for: 2m
        labels: {severity: page}
        annotations:
          summary: A processor and its peer hold different sums

  - name: tickweave-process
    rules:
      - alert: TickweaveDown
        expr: up{job="tickweave"} == 0 or tickweave_live == 0
        for: 1m
        labels: {severity: page}
        annotations:
          summary: A process does not answer, or its feed's thread is stuck
