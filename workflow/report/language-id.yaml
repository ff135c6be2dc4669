# The tables and figures of the language-id protocol. earmark.experiment.selectors explains the
# selectors, earmark.report.grid the rows and columns, and earmark.report.captions the captions.
# `published`, `papers_table` and `papers_note` contain the paper's results.
paper:
  name: The language paper
  is_published: true
  citation: Mitra, Garcia-Romero and Espy-Wilson, “Language detection in audio content analysis”
  summary: >-
    It first distinguishes songs from instrumental music, then identifies the sung language, with
    methods from language identification in telephone speech.
  question: >-
    Which class of the manifest's column “$label” does a clip belong to? In the paper, the classes
    are the languages of songs.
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
    MFCC19,19: 19 cepstra (a compact description of the spectrum) and their 19 deltas.
    SDC N,d,P,k: >-
      Shifted delta cepstra: k differences of N cepstra, each over d frames on each side, P frames
      apart. MSDC adds the cepstra themselves, and FSDC concatenates several SDCs.
    GMM-UBM: One Gaussian mixture model of all the audio, adapted to each class.
    SVM, LS-SVM: Linear classifiers on supervectors, the means of that mixture adapted to one clip.
    i-vector: >-
      A low-dimensional summary of a clip's supervector, from a total-variability model. A linear
      back end classifies it. It is a later method, and is not in the paper.
    Cllr: >-
      The cost of the scores in bits. 0 is perfect, and log2 of the class count is uninformative.
    Cavg: NIST's average detection cost over the classes. 0% is perfect, and 50% is uninformative.

tables:
  - name: table1-corpus
    section: corpus
    kind: corpus
    title: "The clips (as in the paper's table 1)"
    caption: A group, such as an artist or a speaker, is never on both sides of a split.
    papers_table:
      title: The paper's table 1
      caption: English, Bengali, Hindi, Spanish, Russian and Chinese songs, in clips of about 10 s.
      header: [Language, Clips, Genres]
      decimals: 0
      rows: {ENG: [465, 8], BEN: [234, 3], HIN: [210, 3], ESP: [103, 2], RUS: [85, 2], CHN: [75, 2]}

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
    papers_note: >-
      The paper's results are at 2,048 mixtures for the GMM-UBMs, and at 256 for the SVMs and the
      fusion.
    stub: {Origin: $origin, System: $label}
    rows: &headline
      - {origin: Paper's method, set: paper}
      - {origin: Paper's method, set: paper-svm}
      - {origin: Paper's method, set: alpha, label: SVM and GMM-UBM fused by alpha}
      - &zero-shot {origin: Untrained, set: own-guess, label: Zero-shot $feature}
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
      - &noise {title: "AER (%), $condition", condition: "mean-*", each: condition}
      - &cllr {title: Cllr (bits), condition: clean, metric: cllr}
      - &cavg {title: Cavg (%), condition: clean, metric: cavg}
      - {title: Calibration error (points), condition: clean, metric: calibration-error}
    published:
      - &table4
        set: paper
        condition: clean
        by: feature
        values: {"MFCC19,19": 17.30, "SDC19,2,4,2": 20.73, "MSDC19,1,2,2": 18.32,
                 "FSDC2,{19,1,2,2}{17,2,4,2}": 20.16}
      - &svm {set: paper-svm, condition: clean, by: feature,
              values: {"MFCC19,19": 10.43, "MSDC19,1,2,2": 8.65}}
      - &fused {set: alpha, condition: clean, tuned_on: test, by: feature,
                values: {"MSDC19,1,2,2": 8.39}}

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

  - name: leakage
    section: headline
    title: "Leakage: clips split at random, and by group"
    caption: >-
      With a random split, a model can recognise the song or the voice instead of the class. The
      paper cuts 3 to 8 clips from each song, and does not state that they stay in one split. Every
      other table here splits by group.
    needs: {set: leakage}
    stub: {Split: $origin, System: $label}
    rows:
      - {origin: By group, set: paper-gmm, feature: $first_sweep_feature}
      - {origin: By clip (leaks), set: leakage}
    columns: [*aer, *majority]

  - name: unseen-language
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

  - name: table4-features
    section: paper
    title: "AER of each feature (as in the paper's table 4)"
    caption:
      - >-
        GMM-UBM with $largest_mixtures mixtures (the paper: 2,048). The span is the audio that one
        vector covers.
      - text: Differences are paired, against $first_feature.
        when: {metric: aer-difference}
    stub: &feature-stub {Feature: $label, Span (ms): $span, Dimension: $dimension}
    rows: [{set: paper, label: $feature}, {set: best-feature, label: The best of these}]
    columns: [*aer, *difference, *majority]
    published: [*table4]

  - name: sdc-sweep
    section: paper
    title: The sweep of SDC settings, at $working_mixtures mixtures
    caption:
      - >-
        The paper evaluates twelve settings at 2,048 mixtures and reports only the best, so the
        other settings are not from the paper.
      - text: Differences are paired, against $first_feature at $largest_mixtures mixtures.
        when: {metric: aer-difference}
    stub: {<<: *feature-stub, Mixtures: $mixtures}
    rows: &sdc
      - {set: sdc-sweep, feature: $sdc_sweep, label: $feature}
      - {set: best-sdc, label: The best of these}
    columns: [*aer, *difference, *majority]
    published: [{set: sdc-sweep, by: feature, values: {"SDC19,2,4,2": 20.73}}]

  - name: mixtures
    section: paper
    title: AER by mixture count
    caption:
      - The experiment of the paper's figure 3.
      - text: >-
          The paper selects the mixture count by test error, which underestimates the error, so the
          held-out selection is also shown.
        when: {set: best-mixtures, tuned_on: fair}
    stub: {Feature: $feature, Mixtures: $label}
    rows: [{set: sweep, label: $mixtures}, {set: best-mixtures, label: best}]
    columns: [*aer, *difference, *majority]
    published:
      - &msdc {set: sweep, feature: "MSDC19,1,2,2", condition: clean, by: mixtures,
               values: {256: 11.45, 2048: 18.32}}
      - &mfcc {set: sweep, feature: "MFCC19,19", condition: clean, by: mixtures,
               values: {256: 12.47, 2048: 17.30}}
      - {set: best-mixtures, tuned_on: test, by: feature, values: {"MSDC19,1,2,2": 11.45}}

  - &table5
    name: table5-confusion
    section: paper
    kind: confusion
    title: "Confusion matrix of the GMM-UBM (as in the paper's table 5)"
    caption: Percentage of each true class, with the number of clips.
    of: [{set: paper-gmm, feature: $first_sweep_feature}, {set: paper}]
    papers_table:
      title: The paper's table 5
      caption: Percentage of each true class, for MSDC19,1,2,2 at 256 mixtures, tuned on test.
      header: &languages [True class, CHN, RUS, BEN, HIN, ESP, ENG]
      rows:
        CHN: [84.00, 0, 0, 0, 0, 16.00]
        RUS: [0, 88.24, 0, 0, 0, 11.76]
        BEN: [0, 0, 84.62, 3.85, 0, 11.54]
        HIN: [0, 0, 2.86, 81.43, 0, 15.71]
        ESP: [0, 0, 0, 3.57, 67.86, 28.57]
        ENG: [0, 0, 1.29, 0, 0.65, 98.06]

  - name: table6-supervectors
    section: paper
    title: "Supervector SVMs, the GMM-UBM and fusion (as in the paper's table 6)"
    caption:
      - text: Alpha is the SVM's weight.
        when: {set: alpha}
      - text: >-
          Differences are paired, against the GMM-UBM on $first_feature at $largest_mixtures
          mixtures.
        when: {metric: aer-difference}
    papers_note: >-
      The paper used 256 mixtures. For the LS-SVM it gives only its lower AER, 12.72%, without the
      feature. It tunes alpha on test and finds 0.425.
    rows:
      - {set: paper-svm}
      - {set: paper-ls-svm}
      - {set: paper-gmm}
      - {set: alpha, label: SVM and GMM-UBM on $feature fused by alpha}
    columns: [*aer, *difference, *majority]
    published:
      - *svm
      - *fused
      - {set: paper-gmm, by: feature, values: {"MFCC19,19": 12.47, "MSDC19,1,2,2": 11.45}}

  - &table7
    name: table7-confusion
    section: paper
    kind: confusion
    title: "Confusion matrix of the fusion by alpha (as in the paper's table 7)"
    caption: Percentage of each true class, with the number of clips.
    of: [{set: alpha}]
    papers_table:
      title: The paper's table 7
      caption: Percentage of each true class, with alpha tuned on test.
      header: *languages
      rows:
        CHN: [80.00, 0, 4.00, 0, 4.00, 12.00]
        RUS: [0, 94.12, 0, 2.94, 0, 2.94]
        BEN: [0, 0, 89.74, 1.28, 0, 8.97]
        HIN: [0, 0, 4.29, 87.14, 0, 8.57]
        ESP: [0, 0, 0, 3.57, 75.00, 21.43]
        ENG: [0, 0, 1.29, 0, 0, 98.71]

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
    rows: [{tuned_on: none, split: group}, {feature: several}]
    columns:
      - *aer
      - *difference
      - *majority
      - *noise
      - *cllr
      - *cavg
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
      - {set: paper-svm, label: The paper's SVM on $feature}
      - {set: svm, label: earmark's supervector SVM}
      - *i-vector
      - *pretrained
      - *cepstral
      - *lighter
      - *recommended

  - name: error-against-coverage
    section: headline
    kind: curve
    title: Error against coverage, with one class unseen
    caption: >-
      The clips with the lowest known-class scores are rejected as “unknown” first. Any other
      prediction for a clip of the unseen class is an error, so the right end is higher than the
      AER.
    curve: coverage
    labels: {recommended: Recommended, cepstral: Best without a pretrained model}
    x_label: Coverage of known and unseen clips (%)
    y_label: Error on accepted clips (%)

  - name: sdc-sweep
    section: paper
    kind: dots
    title: The sweep of SDC settings
    caption: The paper finds that 17 or more cepstra, the first number, outperform 10 or fewer.
    rows: *sdc
    columns: [{title: GMM-UBM with $mixtures mixtures, condition: clean}]

  - name: figure3-mixtures
    section: paper
    kind: lines
    title: "AER against the number of mixtures (as in the paper's figure 3)"
    caption: The GMM-UBM with adapted means.
    x: mixtures
    x_label: Mixtures
    tick: $mixtures
    rows: [{set: sweep, by: [feature], label: $feature}]
    panels: [{condition: clean}]
    published: [*msdc, *mfcc]

  - <<: *table5
    title: Confusion matrix of the GMM-UBM, as a heat map
    caption: &heat-map >-
      This study's cells show clip counts, coloured by the percentage of the true class.

  - name: alpha-search
    section: paper
    kind: curve
    title: The search for alpha
    caption:
      - The paper selects the minimum of this curve, which is tuning on test.
      - text: The horizontal line is the error of the held-out selection.
        when: {set: alpha}
    curve: alpha
    labels: {alpha: Each alpha on the test clips}
    levels: [{set: alpha, condition: clean, tuned_on: fair, label: Alpha}]
    x_label: Alpha (0 is the GMM-UBM alone, 1 the SVM alone)
    y_label: AER (%)
    published: [0.425, 8.39]

  - {<<: *table7, title: Heat map of the fusion's confusion matrix, caption: *heat-map}

  - <<: *confusion
    title: Confusion matrix of the recommended system, as a heat map
    caption: *heat-map
