# Kim, Choi, Lim, Han and Lee: detection in noise with normalised segmental 2-D MFCCs.
task: detection
metric: eer
pooling: peak
report: sound-detection.yaml

# An experiment may override any of these. `$name` below is replaced by its value.
settings:
  rate: 11025
  mfcc: {window_ms: 25, coefficients: 13}
  features: [TD, CMS.TD, CMVN.TD, NTD]
  mixtures: [128]
  working_mixtures: 64
  snr_db: [15, 10, 5]
  mute_thresholds: [0, 30, 40]
  whisper_precision: int8
  whisper_layers: [0, 1]
  folds: 5

# Each entry is a set of systems: one for every combination of its lists. With `uniform`,
# differences between the classes in bandwidth, level or duration are normalised away.
systems:
  paper: {system: gmm, feature: $features, mixtures: $mixtures}
  muted:
    {system: gmm, feature: $features, mixtures: $largest_mixtures, mute: $mute_thresholds,
     scored_on: soundtracks}
  paper-noisy:
    {system: gmm, feature: $features, mixtures: $largest_mixtures, training: noise+channel,
     variant: noise+channel}
  svm-clean: &supervectors
    {system: svm, feature: "MSDC13,2,4,2+c0", mixtures: $working_mixtures, mute: 30, shrink: true,
     centred: true, balanced: true, uniform: true, variant: centred}
  svm-noise: {<<: *supervectors, training: noise, variant: centred+noise}
  svm: {<<: *supervectors, training: noise+channel, variant: centred+noise+channel}
  svm-nap:
    {<<: *supervectors, training: noise+channel, nuisance_rank: 8,
     variant: centred+noise+channel+nap}
  gmms:
    {system: gmm, feature: [TD, CMVN.TD], mixtures: $working_mixtures, mute: 30, shrink: true,
     training: noise+channel, uniform: true, variant: noise+channel+mute30}
  pretrained:
    {system: pretrained, feature: $pretrained, training: noise+channel, cost: 10, balanced: true,
     uniform: true, variant: logistic-head+noise+channel}
baseline: {set: paper, feature: $first_feature, mixtures: $largest_mixtures}

choices:
  best-mute: {among: muted, per: [feature]}

# Each candidate is a list of sets, fused by logistic regression, or any one or two systems of the
# set under `some_of`. A `headline` fusion is also evaluated on soundtracks and on unseen classes.
combinations:
  fusion: {system: fusion, variant: logistic, candidates: [[svm, gmms]]}
  heads: {system: fusion, variant: pretrained-only, candidates: [[pretrained]]}
  fusion-pretrained:
    {system: fusion, variant: logistic+pretrained, candidates: [[svm, gmms, pretrained]]}
  recommended:
    {system: recommended, variant: default, headline: true,
     candidates: [[svm], [svm, gmms], [pretrained], [svm, gmms, pretrained]], some_of: pretrained}
  cepstral:
    {system: fusion, variant: best-without-pretrained, needs: pretrained, headline: true,
     candidates: [[svm], [svm, gmms]]}

claims:
  - text: NTD outperforms TD in white noise
    better: &ntd {set: paper, feature: NTD, mixtures: $largest_mixtures}
    worse: {<<: *ntd, feature: TD}
    conditions: [mean-white]
  - text: NTD outperforms CMS.TD in white noise
    better: *ntd
    worse: {<<: *ntd, feature: CMS.TD}
    conditions: [mean-white]
  - text: NTD outperforms CMVN.TD in white noise
    better: *ntd
    worse: {<<: *ntd, feature: CMVN.TD}
    conditions: [mean-white]
  - text: Excluding mute frames lowers the error on soundtracks (threshold 30 against 0, all features)
    better: {set: muted, condition: soundtrack-mute30}
    worse: {set: muted, condition: soundtrack-mute0}

ablation:
  - text: Training the paper's GMMs with noise and channel augmentation (mean of the features)
    better: {set: paper-noisy}
    worse: {set: paper, mixtures: $largest_mixtures}
    conditions: &conditions [clean, mean-clean-white, mean-recorded]
  - text: A supervector SVM instead of the paper's GMMs, both trained on clean audio
    better: {set: svm-clean}
    worse: {set: paper, mixtures: $largest_mixtures}
    conditions: *conditions
  - {text: Training the SVM with noise, better: {set: svm-noise}, worse: {set: svm-clean},
     conditions: *conditions}
  - {text: Adding channel augmentation, better: {set: svm}, worse: {set: svm-noise},
     conditions: *conditions}
  - {text: Nuisance attribute projection, better: {set: svm-nap}, worse: {set: svm},
     conditions: *conditions}
  - {text: Fusing the SVM with two GMMs, better: {set: fusion}, worse: {set: svm},
     conditions: *conditions}
  - {text: Adding a pretrained model to that fusion, better: {set: fusion-pretrained},
     worse: {set: fusion}, conditions: *conditions}
