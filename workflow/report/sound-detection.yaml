# The tables and figures of the sound-detection protocol. earmark.experiment.selectors explains the
# selectors, earmark.report.grid the rows and columns, and earmark.report.captions the captions.
# `published`, `papers_table` and `papers_note` contain the paper's results.
paper:
  name: The detection paper
  is_published: true
  citation: >-
    Kim, Choi, Lim, Han and Lee, on detection in noisy conditions with the normalised segmental
    two-dimensional MFCC
  summary: >-
    It detects one class of sound from the rhythm of half-second segments (the feature TD), and
    proposes a normalised version (NTD) that is designed to be robust to noise.
  question: Does a recording contain the sound labelled “$positive”, even in noise?
  sections:
    corpus: The corpus
    headline: The paper's systems and earmark's
    paper: The paper's experiments
    additions: Ablation
    errors: Errors
  terms:
    EER: >-
      The equal error rate, where misses and false alarms are equally frequent. Chance level is 50%.
    TD: >-
      The segmental two-dimensional MFCC: how each of 13 cepstra (a compact description of the
      spectrum) changes within half a second.
    CMS.TD, CMVN.TD: TD after each cepstrum's mean, or its mean and variance, is normalised.
    NTD: The paper's proposal, which scales all of a segment's changes by one shared deviation.
    GMM: A Gaussian mixture model for each class. The score is their likelihood ratio.
    SVM: A linear classifier on supervectors, the means of a mixture adapted to one clip.
    SNR: The signal-to-noise ratio in decibels. Lower is noisier.
    Mute threshold: Frames whose energy (c0) is below it are excluded. 0 excludes none.

claims_caption:
  - text: >-
      In $name, “white noise, mean” is over $snrs, without clean audio, because the claims are about
      noise. It is “Mean in noise” in table 1, where “Mean” includes clean audio, as in the paper.
    when: {condition: mean-white}

tables:
  - name: corpus
    section: corpus
    kind: corpus
    title: The clips
    caption: The class to detect is “$positive”.
    papers_table:
      title: The paper's clips
      caption: Each clip is 10 s long. The groups are source soundtracks.
      header: [Class, Training clips, Training groups, Test clips, Test groups]
      decimals: 0
      rows:
        positive: [2040, 110, 1012, 101]
        negative: [2089, 247, 1128, 240]

  - name: shortcuts
    section: corpus
    title: Metadata baselines
    caption: >-
      A decision tree on one recording property of each clip, or on all four, in the same folds as
      every system. An error well below chance level indicates a shortcut. $uniform
    stub: {Property: $feature}
    rows: [{set: shortcut}]
    columns: [{title: EER (%), condition: clean}]

  - name: headline
    section: headline
    title: EER (%) of the paper's systems and earmark's, on the same clips
    caption:
      - text: Each mean is over $snrs, and over clean audio if its title says so.
        when: {condition: "mean-*"}
      - text: >-
          No system trains on recorded noise, so it is the least biased comparison: the synthetic
          training noise includes white noise.
        when: {condition: "recorded-*"}
      - text: >-
          The paper's systems average the scores of each soundtrack, at a mute threshold $fairly.
        when: {condition: soundtrack-best}
      - text: earmark's systems take the peak score of each soundtrack.
        when: {condition: soundtrack-scan}
      - Lower is better.
    stub: {Origin: $origin, System: $label}
    rows: &headline
      - {origin: Paper's method, set: [paper, best-mute], mixtures: $largest_mixtures,
         tuned_on: fair, by: [feature], label: GMM on $feature}
      - {origin: Paper's method with training noise, set: paper-noisy, label: GMM on $feature}
      - &cepstral {origin: earmark, set: cepstral, label: Best without a pretrained model}
      - &recommended {origin: earmark, set: recommended, label: Recommended}
      - {origin: Custom, set: own-systems}
      - {origin: Baseline, set: shortcut, feature: all,
         label: "Metadata baseline (rate, codec, duration, level)"}
    columns: &headline-columns
      - &recorded {title: $condition, condition: mean-recorded}
      - {title: Recorded $level dB, condition: "recorded-*", each: condition}
      - &clean {title: Clean, condition: clean}
      - &white {title: $condition, condition: mean-clean-white}
      - &tracks {title: $soundtracks, condition: [soundtrack-best, soundtrack-scan]}
      - &difference {title: "Clean, against $first_feature (points)", condition: clean,
                     metric: eer-difference}
    published: &table1
      - {set: paper, feature: TD, by: condition, values:
         {clean: 3.75, white-15dB: 3.47, white-10dB: 4.46, white-5dB: 7.98, mean-clean-white: 4.92}}
      - {set: paper, feature: CMS.TD, by: condition, values:
         {clean: 2.57, white-15dB: 3.72, white-10dB: 5.35, white-5dB: 9.22}}
      - {set: paper, feature: CMVN.TD, by: condition, values:
         {clean: 3.56, white-15dB: 4.81, white-10dB: 5.75, white-5dB: 6.89}}
      - {set: paper, feature: NTD, by: condition, values:
         {clean: 2.96, white-15dB: 3.17, white-10dB: 3.77, white-5dB: 4.91, mean-clean-white: 3.70}}
      - {set: paper, metric: error-reduction, condition: mean-clean-white, by: feature,
         values: {NTD: 24.69}}

  - name: subsets
    section: headline
    title: EER (%) on subsets of the clips
    caption: >-
      The same models and scores as in the headline table, evaluated on a subset of the clips.
    subsets: true
    stub: {Subset: $subset, Origin: $origin, System: $label}
    rows: *headline
    columns: *headline-columns

  - name: recommended-choices
    section: headline
    kind: choices
    title: Members of earmark's systems
    caption: Members, fusion and calibration are selected without the test clips.
    rows: [*recommended, *cepstral]

  - name: calibration
    section: headline
    title: Calibration on clean clips
    caption: >-
      Cllr is the cost of the scores in bits: 0 is perfect and 1 is uninformative. The calibration
      error is the mean difference between the predicted probability and the accuracy.
    rows: [*recommended, *cepstral, {set: [fusion, fusion-pretrained]}]
    columns:
      - {title: Cllr (bits), condition: clean, metric: cllr}
      - {title: Calibration error (points), condition: clean, metric: calibration-error}

  - name: scan
    section: headline
    title: Scanning $soundtracks for events
    caption: >-
      An event is recalled if a detected segment overlaps it, and a segment that overlaps none is a
      false alarm. A long segment counts once, so the false-positive time is also shown.
    stub: {System: $label, Condition: $condition}
    rows:
      - {<<: *recommended, condition: "soundtrack-scan*", by: [condition]}
      - {<<: *cepstral, condition: "soundtrack-scan*", by: [condition]}
    columns:
      - {title: Event recall (%), metric: event-recall}
      - {title: False alarms per hour, metric: false-alarms-per-hour}
      - {title: False-positive time in event-free tracks (%), metric: clean-time-flagged}

  - name: table1-eer
    section: paper
    title:
      - text: EER (%) in white noise
        when: {condition: "white-*"}
      - text: EER (%) on clean clips
        unless: {condition: "white-*"}
      - (as in the paper's table 1)
    caption:
      - Two GMMs trained on clean clips. The paper used 128 mixtures.
      - text: “Mean” is over clean audio and $snrs. The paper's mean also includes clean audio.
        when: {condition: mean-clean-white}
      - text: The error reduction and paired difference compare “Mean” with that of $first_feature.
        when: {metric: eer-difference}
      - text: “Mean in noise” excludes clean audio, and is the claims' “white noise, mean”.
        when: {condition: mean-white}
    stub: {Feature: $feature, Mixtures: $mixtures}
    rows: [{set: paper}]
    columns:
      - *clean
      - {title: $level dB, condition: "white-*", each: condition}
      - {title: Mean, condition: mean-clean-white}
      - {title: Error reduction (%), condition: mean-clean-white, metric: error-reduction}
      - {title: Difference (points), condition: mean-clean-white, metric: eer-difference}
      - {title: Mean in noise, condition: mean-white}
    published: *table1

  - name: table2-soundtracks
    section: paper
    title: "EER (%) on whole $soundtracks (as in the paper's table 2)"
    caption:
      - >-
        Each soundtrack's scores are averaged, at $largest_mixtures mixtures (the paper: 128).
      - text: >-
          The paper selects each feature's mute threshold by test error, which underestimates the
          error, so the held-out selection is also shown.
        when: {set: best-mute, tuned_on: fair}
      - text: Reductions and differences are against $first_feature.
        when: {metric: error-reduction}
    stub: {Feature: $feature}
    rows: [{set: [muted, best-mute], condition: "soundtrack-*", by: [feature]}]
    columns:
      - {title: Mute $level, condition: "soundtrack-mute*", each: condition}
      - {title: "Best, tuned on test", tuned_on: test, show_choice: true}
      - {title: "Error reduction (%), tuned on test", tuned_on: test, metric: error-reduction}
      - &held-out {title: "Best, $fairly", set: best-mute, tuned_on: fair, show_choice: true}
      - {<<: *held-out, title: "Error reduction (%), held out", metric: error-reduction,
         show_choice: false}
      - {<<: *held-out, title: "Difference (points), held out", metric: eer-difference,
         show_choice: false}
    published:
      - {condition: soundtrack-mute0, by: feature,
         values: {TD: 11.33, CMS.TD: 6.83, CMVN.TD: 10.33, NTD: 4.33}}
      - {condition: soundtrack-mute30, by: feature,
         values: {TD: 10.33, CMS.TD: 4.83, CMVN.TD: 7.33, NTD: 4.00}}
      - {condition: soundtrack-mute40, by: feature,
         values: {TD: 10.33, CMS.TD: 5.17, CMVN.TD: 7.00, NTD: 4.17}}
      - {tuned_on: test, by: feature, values: {TD: 10.33, CMS.TD: 4.83, CMVN.TD: 7.00, NTD: 4.00}}
      - {tuned_on: test, metric: error-reduction, by: feature,
         values: {CMS.TD: 53.23, CMVN.TD: 32.26, NTD: 61.29}}

  - name: ablation
    section: additions
    kind: ablation
    title: Error with and without each component
    caption: A component helps or hurts only if the interval of the paired difference excludes zero.

  - name: all-systems
    section: additions
    title: EER (%) of all systems evaluated on the clips
    caption:
      - text: Differences are paired, against the paper's GMMs on $first_feature.
        when: {metric: eer-difference}
    rows: [{}]
    columns:
      - *recorded
      - {title: "Recorded, difference (points)", condition: mean-recorded, metric: eer-difference}
      - *clean
      - {<<: *difference, title: "Clean, difference (points)"}
      - *white
      - {title: "Clean, AUC", condition: clean, metric: auc}
      - {title: Clips with no decision, condition: clean, metric: no-decision}

figures:
  - name: headline
    section: headline
    kind: dots
    title: The paper's systems and earmark's
    caption: The errors in the headline table. Lower is better.
    rows: *headline
    columns: [*recorded, *clean, *white, *tracks]

  - name: error-against-cost
    section: headline
    kind: cost
    title: Error against CPU time
    caption: Scoring decoded audio on one core of the machine that ran the study.
    conditions: [mean-recorded, mean-clean-white, clean]
    rows:
      - {set: paper, mixtures: $largest_mixtures, label: The paper's GMM on $feature}
      - {set: svm, label: Supervector SVM}
      - {set: pretrained, label: Trained head on $feature}
      - *cepstral
      - *recommended

  - name: figure2-normalisation
    section: paper
    kind: normalisations
    title: "CMS, CMVN and the modulation coefficients (as in the paper's figure 2)"
    caption: >-
      Three synthetic trajectories (above) and their cosine transforms (below). CMS changes only n =
      0. CMVN also changes the components' relative sizes at every other n, which NTD avoids.
    needs: {set: paper}
    seed: 2
    frames: 48
    orders: 8
    means: [0.9, -0.6, 0.3]
    deviations: [1.0, 3.0, 0.4]

  - name: figure3-roc
    section: paper
    kind: roc
    title: "ROC on $soundtracks (as in the paper's figure 3)"
    caption: >-
      Each feature at its best mute threshold. AUC is the area under the curve: 1 is perfect and 0.5
      is chance level.
    rows: [{set: best-mute, label: $feature}]
    panels:
      - {tuned_on: test, title: "Mute threshold tuned on test, as in the paper"}
      - {tuned_on: fair, title: Mute threshold $fairly}

  - name: eer-against-snr
    section: paper
    kind: lines
    title: EER against SNR
    caption:
      - text: The paper's GMMs are trained on clean clips.
        when: {set: paper}
      - text: earmark's systems are trained with synthetic noise.
        when: {set: [cepstral, recommended]}
    x: condition
    x_label: SNR (dB)
    tick: $level
    rows: &compared
      - {set: paper, mixtures: $largest_mixtures, by: [feature], label: $feature}
      - {<<: *cepstral, by: [name]}
      - {<<: *recommended, by: [name]}
    panels:
      - {title: White noise, condition: [clean, "white-*"]}
      - {title: Recorded noise, condition: [clean, "recorded-*"]}
    published: *table1

  - name: det
    section: errors
    kind: det
    title: DET curves
    caption:
      - Misses against false alarms at every threshold.
      - text: Noise is at the lowest SNR that was tested.
        when: {condition: ["white-*", "recorded-*"]}
      - Lower left is better, and a curve meets the diagonal at its EER.
    rows: *compared
    panels: [{condition: clean}, {condition: "white-*"}, {condition: "recorded-*"}]
