# The tables and figures of the classification protocol. earmark.experiment.selectors explains the
# selectors, earmark.report.grid the rows and columns, and earmark.report.captions the captions.
paper:
  name: Classification
  is_published: false
  citation: earmark's protocol for general classification
  summary: It compares linear heads on pretrained models with systems that use only cepstra.
  question: Which class of the manifest's column “$label” does a clip belong to?
  sections:
    corpus: The corpus
    headline: The systems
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
    TD: How the cepstra (a compact description of the spectrum) change within half a second.
    GMM-UBM: One Gaussian mixture model of all the audio, adapted to each class.
    SVM: A linear classifier on supervectors, the means of such a mixture adapted to one clip.
    Cllr: >-
      The cost of the scores in bits. 0 is perfect, and log2 of the class count is uninformative.

tables:
  - name: corpus
    section: corpus
    kind: corpus
    title: The clips
    caption: A group, such as a speaker or a source recording, is never on both sides of a split.

  - name: shortcuts
    section: corpus
    title: Metadata baselines
    caption: >-
      A decision tree on one recording property of each clip, or on all four, in the same folds as
      every system. An error well below chance level indicates a shortcut. $uniform
    stub: {Property: $feature}
    rows: [{set: shortcut}]
    columns: [{title: AER (%), condition: clean}]

  - &table
    name: headline
    section: headline
    title: Each system on the same clips
    caption:
      - text: Differences are paired, against the GMM-UBM on $first_feature.
        when: {metric: aer-difference}
    stub: {System: $label}
    rows: &headline
      - &gmm {set: gmm, label: GMM-UBM on $feature ($mixtures mixtures)}
      - &svm {set: svm, label: Supervector SVM}
      - &cepstral {set: cepstral, label: Best without a pretrained model}
      - &pretrained {set: pretrained, label: Trained head on $feature}
      - {set: heads, label: The trained heads fused}
      - &recommended {set: recommended, label: Recommended}
      - {origin: Custom, set: own-systems}
      - {origin: Baseline, set: shortcut, feature: all,
         label: "Metadata baseline (rate, codec, duration, level)"}
    columns:
      - {title: AER (%), condition: clean, show_choice: true}
      - {title: Difference (points), condition: clean, metric: aer-difference}
      - {title: Majority-class error (%), condition: clean, metric: majority-aer}
      - {title: "AER (%), $condition", condition: "mean-*", each: condition}
      - {title: Cllr (bits), condition: clean, metric: cllr}
      - {title: Calibration error (points), condition: clean, metric: calibration-error}
      - {title: Clips with no decision, condition: clean, metric: no-decision}

  - <<: *table
    name: subsets
    title: The same systems on subsets of the clips
    caption: >-
      The same models and scores as in the headline table, evaluated on a subset of the clips.
    subsets: true
    stub: {Subset: $subset, System: $label}

  - name: recommended-choices
    section: headline
    kind: choices
    title: Members of the fused systems
    caption: Members, fusion and calibration are selected without the test clips.
    rows: [*recommended, *cepstral]

  - name: unseen-class
    section: headline
    title: Open-set evaluation, with one class excluded from training
    caption: >-
      Up to six classes are excluded in turn. The threshold for predicting “unknown” is selected on
      the other folds and the other excluded classes.
    rows: [*recommended, *cepstral]
    columns:
      - {title: Unseen-class rejection rate (%), metric: unseen-rejected}
      - {title: Known-class coverage (%), metric: coverage}
      - {title: Error on accepted clips (%), metric: error-when-answered}

  - name: ablation
    section: additions
    kind: ablation
    title: Error with and without each component
    caption: A component helps or hurts only if the interval of the paired difference excludes zero.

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
    rows: [{<<: *recommended, by: [name, feature, class]}]
    columns:
      - {title: Precision (%), condition: clean, metric: precision}
      - {title: Recall (%), condition: clean, metric: recall}

figures:
  - name: headline
    section: headline
    kind: dots
    title: Each system's error
    caption: The errors in the headline table. Lower is better.
    rows: *headline
    columns: [{title: Clean, condition: clean}, {title: $condition, condition: mean-recorded}]

  - name: error-against-cost
    section: headline
    kind: cost
    title: Error against CPU time
    caption: Scoring decoded audio on one core of the machine that ran the study.
    conditions: [clean]
    rows: [*gmm, *svm, *pretrained, *cepstral, *recommended]

  - <<: *confusion
    title: Confusion matrix of the recommended system, as a heat map
    caption: Each cell shows a clip count, and its colour the percentage of the true class.
