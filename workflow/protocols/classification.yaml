# Which of several classes does a clip belong to? For any classes that are not languages.
task: identification
metric: aer
pooling: mean
report: classification.yaml

# An experiment may override any of these. `$name` below is replaced by its value.
settings:
  rate: 16000
  mfcc: {window_ms: 25, coefficients: 13}
  # Unlike the language features, TD preserves a clip's mean spectrum, which discriminates sounds.
  features: [TD]
  mixtures: [16]
  working_mixtures: 16
  whisper_precision: int8
  whisper_layers: [0, 1]
  folds: 5
  unseen_share: 0.33

# Each entry is a set of systems: one for every combination of its lists. With `uniform`,
# differences between the classes in bandwidth, level or duration are normalised away.
systems:
  gmm: &working
    {system: gmm-ubm, feature: $features, mixtures: $mixtures, mute: 30, shrink: true,
     uniform: true, variant: mute30}
  svm:
    {<<: *working, system: svm, feature: "MSDC13,2,4,2+c0", mixtures: $working_mixtures,
     centred: true, balanced: true, variant: centred}
  pretrained:
    {system: pretrained, feature: $pretrained, cost: 100, balanced: true, uniform: true,
     variant: logistic-head}
baseline: {set: gmm, feature: $first_feature, mixtures: $largest_mixtures}

# Each candidate is a list of sets, fused by logistic regression, or any one or two systems of
# the set under `some_of`. A `headline` fusion is also evaluated on unseen classes.
combinations:
  heads: {system: fusion, variant: pretrained-only, candidates: [[pretrained]]}
  recommended:
    {system: recommended, variant: default, headline: true,
     candidates: [[gmm, svm], [pretrained]], some_of: pretrained}
  cepstral:
    {system: fusion, variant: best-without-pretrained, needs: pretrained, headline: true,
     candidates: [[gmm, svm]]}

ablation:
  - {text: A pretrained model (mean) instead of the cepstral systems, better: {set: pretrained},
     worse: {set: cepstral}}
  - {text: Fusing the pretrained models, better: {set: heads}, worse: {set: pretrained}}
