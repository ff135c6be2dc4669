# The tables and figures of the event-detection protocol. earmark.experiment.selectors explains the
# selectors, earmark.report.grid the rows and columns, and earmark.report.captions the captions.
paper:
  name: Event detection
  is_published: false
  citation: earmark's evaluation of detectors on out-of-domain audio
  summary: >-
    A detector that is accurate on clips may be at chance level on a soundtrack, where the target
    event is short and mixed with other audio. Systems marked “Paper's method” are from Kim, Choi,
    Lim, Han and Lee, on detection in noisy conditions with the normalised segmental two-dimensional
    MFCC.
  question: Where in a long recording is there a sound labelled “$positive”?
  sections:
    corpus: The corpus
    headline: Event detection
    additions: Ablation
    errors: Errors
  terms:
    Event recall: The percentage of reference events that a detected segment overlaps.
    False alarm: A detected segment that overlaps no event.
    Segment F1: The F1 score over segments of 1 s.
    Event F1: >-
      The F1 score over events. A detection matches if its onset is within 0.2 s, and its offset
      within 0.2 s or 20% of the event's length.
    PSDS: The polyphonic sound detection score, with the parameters of DCASE's scenario 1.
    AUC: >-
      The probability that a recording with the target has a higher peak score than one without. 1
      is perfect, and 0.5 is chance level.
    EER: >-
      The equal error rate, where misses and false alarms are equally frequent. Chance level is 50%.
    Background: Unlabelled in-domain audio. It shares no file with the soundtracks.

tables:
  - name: corpus
    section: corpus
    kind: corpus
    title: The clips
    caption: The detection target is “$positive”.

  - name: shortcuts
    section: corpus
    title: Metadata baselines
    caption: >-
      A decision tree on one recording property of each clip, or on all four, in the same folds as
      every system. An error well below chance level indicates a shortcut. $uniform
    stub: {Property: $feature}
    rows: [{set: shortcut}]
    columns: [{title: EER (%), condition: clean}]

  - &recordings
    name: recordings
    is_headline: true
    section: headline
    title: Event detection in held-out real recordings
    caption:
      - >-
        The annotated recordings and any negative files are scanned, and each system is at its
        default threshold.
      - text: PSDS and average precision need boundaries that do not depend on the threshold.
        when: {metric: [psds, average-precision]}
    stub: {Origin: $origin, System: $label}
    rows: &rows
      - {origin: Paper's method, set: paper-td, label: GMM on TD}
      - {origin: Paper's method, set: paper-cms, label: GMM on CMS.TD}
      - {origin: Paper's method, set: paper-cmvn, label: GMM on CMVN.TD}
      - {origin: Paper's method, set: paper-ntd, label: GMM on NTD}
      - {origin: earmark, set: pieces, label: Chunks of 10 s}
      - {origin: earmark, set: patches, label: "Patches of $feature, as in release 0.2.0"}
      - {origin: earmark, set: cepstral, label: "Cepstral frames, no background"}
      - {origin: earmark, set: unmixed, label: "Frames of $feature, no mixing"}
      - {origin: earmark, set: whole-files, label: "Frames of $feature, weak labels"}
      - {origin: earmark, set: clips-alone, label: "Frames of $feature, no background"}
      - {origin: earmark, set: recommended, label: Recommended}
      - {origin: Custom, set: own-systems}
      - {origin: Baseline, set: shortcut, feature: all,
         label: "Metadata baseline (rate, codec, duration, level)"}
    columns:
      - {title: Segment F1, condition: recordings, metric: segment-f1}
      - {title: Event F1, condition: recordings, metric: event-f1}
      - {title: PSDS, condition: recordings, metric: psds}
      - {title: Average precision, condition: recordings, metric: average-precision}
      - {title: Event recall (%), condition: recordings, metric: event-recall}
      - {title: False alarms per hour, condition: recordings, metric: false-alarms-per-hour}

  - <<: *recordings
    name: recordings-by-target
    subsets: true
    stub: {Target: $subset, System: $label}

  - &headline
    name: headline
    section: headline
    title:
      - text: Event detection in $soundtracks, and the error on clips
        when: {condition: soundtrack-scan}
      - text: The error on clips
        unless: {condition: soundtrack-scan}
    caption:
      - text: >-
          Each system is at its default threshold. A long segment counts as one false alarm, so the
          false-positive time is also shown.
        when: {condition: soundtrack-scan}
      - text: Each clip gets one score, so this does not measure the times of events.
        unless: {condition: soundtrack-scan}
    stub: {Origin: $origin, System: $label}
    rows: *rows
    columns: &columns
      - &clips {title: EER on clips (%), condition: clean}
      - {title: File AUC, condition: soundtrack-scan, metric: auc}
      - {title: Event recall (%), condition: soundtrack-scan, metric: event-recall}
      - {title: False alarms per hour, condition: soundtrack-scan, metric: false-alarms-per-hour}
      - {title: False-positive time in event-free tracks (%), condition: soundtrack-scan,
         metric: clean-time-flagged}

  - <<: *headline
    name: headline-by-target
    subsets: true
    stub: {Target: $subset, System: $label}

  - &mixed
    name: mixed
    section: headline
    title: Held-out estimates on synthetic mixes
    caption: >-
      These are the metrics that `earmark train` prints. False alarms are counted in the background
      if the system has one, where they include any real targets, and otherwise in negative clips
      and synthetic audio.
    rows: *rows
    columns:
      - {title: Event recall (%), condition: mixed, metric: event-recall}
      - {title: False alarms per hour, condition: mixed, metric: false-alarms-per-hour}
      - {title: AUC, condition: mixed, metric: auc}

  - <<: *mixed
    name: mixed-by-target
    subsets: true
    stub: {Target: $subset, System: $label}

  - name: ablation
    section: additions
    kind: ablation
    title: Error with and without each component
    caption: >-
      The EER is computed from each soundtrack's peak score. A component helps or hurts only if the
      interval of the paired difference excludes zero.

figures:
  - name: events-against-false-alarms
    section: headline
    kind: curve
    title: Event recall against false alarms
    caption: >-
      Every threshold, on $soundtracks. A curve ends at 100 false alarms per hour, or where detected
      segments cover 5% of the event-free time.
    curve: events
    shows: [soundtrack-scan]
    x_limit: 40
    labels:
      paper-td: GMM on TD
      paper-cms: GMM on CMS.TD
      paper-cmvn: GMM on CMVN.TD
      paper-ntd: GMM on NTD
      recommended: Recommended
      clips-alone: No background
      patches: Release 0.2.0
      unmixed: No mixing
      whole-files: Weak labels
      cepstral: Cepstral frames
      pieces: Chunks of 10 s
    x_label: False alarms per hour
    y_label: Event recall (%)
