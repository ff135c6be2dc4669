# The tables and figures of the vocal-detection protocol. earmark.experiment.selectors explains the
# selectors, earmark.report.grid the rows and columns, and earmark.report.captions the captions.
# `published`, `papers_table` and `papers_note` contain the paper's results.
paper:
  name: The language paper
  is_published: true
  citation: Mitra, Garcia-Romero and Espy-Wilson, “Language detection in audio content analysis”
  summary: >-
    It first distinguishes songs from instrumental music, then identifies the sung language, with
    methods from language identification in telephone speech.
  question: Does a clip of music have vocals (the label “$positive”)?
  sections:
    corpus: The corpus
    headline: The paper's systems and earmark's
    paper: The paper's experiments
    additions: Ablation
    errors: Errors
  terms:
    AER: >-
      The average error rate, which is the percentage of clips with an incorrect prediction or none.
    Majority-class error: >-
      The AER of always predicting the largest class. A useful system is well below it.
    Precision, recall: >-
      The percentage of predictions of a class that are correct, and the percentage of its clips
      that are predicted correctly.
    MFCC23,23: 23 cepstra (a compact description of the spectrum) and their 23 deltas.
    SDC N,d,P,k: >-
      Shifted delta cepstra: k differences of N cepstra, each over d frames on each side, P frames
      apart.
    GMM-UBM: One Gaussian mixture model of all the audio, adapted to each class.
    SVM: A linear classifier on supervectors, the means of that mixture adapted to one clip.
    i-vector: >-
      A low-dimensional summary of a clip's supervector, from a total-variability model. A linear
      back end classifies it. It is a later method, and is not in the paper.
    Cllr: The cost of the scores in bits. 0 is perfect, and 1 is uninformative.

tables:
  - name: corpus
    section: corpus
    kind: corpus
    title: The clips
    caption: The class to detect is “$positive”.
    papers_table:
      title: The paper's clips
      caption: Each is about 10 s long, and about 67% were used for training.
      header: [Class, Clips]
      decimals: 0
      rows: {instrumental: [186], vocal: [1172]}

  - name: shortcuts
    section: corpus
    title: Metadata baselines
    caption: >-
      A decision tree on one recording property of each clip, or on all four, in the same folds as
      every system. An error well below chance level indicates a shortcut. $uniform
    stub: {Property: $feature}
    rows: [{set: shortcut}]
    columns: [{title: AER (%), condition: clean}]

  - name: headline
    section: headline
    title: The paper's systems and earmark's, on the same clips
    caption:
      - text: Differences are paired, against the GMM-UBM on $first_feature.
        when: {metric: aer-difference}
    papers_note: The paper's results are at 2,048 mixtures, and at its best count, 512.
    stub: {Origin: $origin, System: $label}
    rows: &headline
      - {origin: Paper's method, set: paper}
      - {origin: Paper's method, set: best-mixtures,
         label: GMM-UBM on $feature at its best mixture count}
      - &i-vector {origin: earmark, system: i-vector,
                   label: i-vector on $feature ($mixtures mixtures)}
      - &pretrained {origin: earmark, set: pretrained, label: Trained head on $feature}
      - &cepstral {origin: earmark, set: cepstral, label: Best without a pretrained model}
      - &lighter {origin: earmark, set: lighter, label: Best without the last pretrained model}
      - &recommended {origin: earmark, set: recommended, label: Recommended}
      - {origin: Custom, set: own-systems}
      - {origin: Baseline, set: shortcut, feature: all,
         label: "Metadata baseline (rate, codec, duration, level)"}
    columns: &headline-columns
      - &aer {title: AER (%), condition: clean, show_choice: true}
      - &difference {title: Difference (points), condition: clean, metric: aer-difference}
      - &majority {title: Majority-class error (%), condition: clean, metric: majority-aer}
      - &eer {title: EER (%), condition: clean, metric: eer}
      - &noise {title: "AER (%), $condition", condition: "mean-*", each: condition}
      - {title: Cllr (bits), condition: clean, metric: cllr}
      - {title: Calibration error (points), condition: clean, metric: calibration-error}
    published:
      - &table2 {set: paper, condition: clean, by: feature,
                 values: {"MFCC23,23": 3.318, "SDC7,1,3,7": 7.964, "SDC7,1,3,10": 8.405}}
      - &best {set: best-mixtures, tuned_on: test, by: feature, values: {"MFCC23,23": 1.76}}

  - name: subsets
    section: headline
    title: The same systems on subsets of the clips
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

  - name: table2-features
    section: paper
    title: "AER of each feature (as in the paper's table 2)"
    caption:
      - >-
        GMM-UBM with $largest_mixtures mixtures (the paper: 2,048). The span is the audio that one
        vector covers.
      - text: Differences are paired, against $first_feature.
        when: {metric: aer-difference}
    stub: {Feature: $label, Span (ms): $span, Dimension: $dimension}
    rows: [{set: paper, label: $feature}, {set: best-feature, label: The best of these}]
    columns: [*aer, *difference, *majority]
    published: [*table2]

  - name: mixtures
    section: paper
    title: AER by mixture count and adaptation
    caption:
      - The experiment of the paper's figure 2.
      - text: >-
          The paper selects the mixture count by test error, which underestimates the error, so the
          held-out selection is also shown.
        when: {set: best-mixtures, tuned_on: fair}
    stub: {Feature: $feature, Adapted: $origin, Mixtures: $label}
    rows:
      - {origin: means, set: sweep, label: $mixtures}
      - {origin: means, set: best-mixtures, label: best}
      - {origin: "weights, means and variances", set: sweep-adapt-all, label: $mixtures}
      - {origin: "weights, means and variances", set: best-mixtures-adapt-all, label: best}
    columns: [*aer, *difference, *majority]
    published:
      - *best
      - &figure2 {set: sweep, feature: "MFCC23,23", condition: clean, by: mixtures,
                  values: {512: 1.76, 2048: 3.318}}

  - &table3
    name: table3-confusion
    section: paper
    kind: confusion
    title: "Confusion matrix of the GMM-UBM (as in the paper's table 3)"
    caption: Percentage of each true class, with the number of clips.
    papers_note: The paper's is at 512 mixtures, tuned on test.
    of: [{set: best-mixtures}, {set: paper}]
    papers_table:
      title: The paper's table 3
      caption: Percentage of each true class.
      header: [True class, instrumental, vocal]
      rows: {instrumental: [87.1, 12.9], vocal: [0, 100]}

  - name: ablation
    section: additions
    kind: ablation
    title: Error with and without each component
    caption: A component helps or hurts only if the interval of the paired difference excludes zero.

  - name: all-systems
    section: additions
    title: All evaluated systems
    caption:
      - text: Differences are paired, against the paper's GMM-UBM on $first_feature.
        when: {metric: aer-difference}
    rows: [{tuned_on: none}, {feature: several}]
    columns:
      - *aer
      - *difference
      - *majority
      - *eer
      - *noise
      - {title: Clips with no decision, condition: clean, metric: no-decision}

  - &confusion
    name: recommended-confusion
    section: errors
    kind: confusion
    title: Confusion matrix of the recommended system
    caption: Percentage of each true class, with the number of clips.
    of: [{set: recommended}]

  - name: precision-recall
    section: errors
    title: Each class's precision and recall
    caption: A low AER can hide a small class with low recall.
    stub: {System: $label, Class: $class}
    rows:
      - {set: paper, by: &by-class [name, feature, class]}
      - {<<: *cepstral, by: *by-class}
      - {<<: *recommended, by: *by-class}
    columns:
      - {title: Precision (%), condition: clean, metric: precision}
      - {title: Recall (%), condition: clean, metric: recall}

figures:
  - name: headline
    section: headline
    kind: dots
    title: The paper's systems and earmark's
    caption: The errors in the headline table. Lower is better.
    rows: *headline
    columns: [{title: Clean, condition: clean}, {title: $condition, condition: mean-recorded}]

  - name: error-against-cost
    section: headline
    kind: cost
    title: Error against CPU time
    caption: Scoring decoded audio on one core of the machine that ran the study.
    conditions: [clean]
    rows:
      - {set: paper, label: The paper's GMM-UBM on $feature}
      - {set: gmm, label: earmark's GMM-UBM ($mixtures mixtures)}
      - {set: svm, label: earmark's supervector SVM}
      - *i-vector
      - *pretrained
      - *cepstral
      - *lighter
      - *recommended

  - name: figure2-mixtures
    section: paper
    kind: lines
    title: "AER against the number of mixtures (as in the paper's figure 2)"
    caption:
      - text: “Means” adapts only the background model's means.
        when: {set: sweep}
      - text: “All parameters” adapts its weights, means and variances.
        when: {set: sweep-adapt-all}
    x: mixtures
    x_label: Mixtures
    tick: $mixtures
    rows:
      - {set: sweep, by: [feature], label: "$feature, means"}
      - {set: sweep-adapt-all, by: [feature], label: "$feature, all parameters"}
    panels: [{condition: clean}]
    published: [*figure2]

  - <<: *table3
    title: Confusion matrix of the GMM-UBM, as a heat map
    caption: This study's cells show clip counts, coloured by the percentage of the true class.

  - name: roc
    section: paper
    kind: roc
    title: ROC
    caption: AUC is the area under the curve, where 1 is perfect and 0.5 is chance level.
    rows: &compared [{set: paper, label: $feature}, *cepstral, *recommended]
    panels: [{condition: clean}]

  - <<: *confusion
    title: Confusion matrix of the recommended system, as a heat map
    caption: Each cell shows a clip count, and its colour the percentage of the true class.

  - name: det
    section: errors
    kind: det
    title: DET curves
    caption: >-
      Misses against false alarms at every threshold. Lower left is better, and a curve meets the
      diagonal at its equal error rate (EER).
    rows: *compared
    panels: [{condition: clean}]
