# Mitra, Garcia-Romero and Espy-Wilson, sections 4 and 5: which language is sung?
task: identification
metric: aer
pooling: mean
report: language-id.yaml

# An experiment may override any of these. `$name` below is replaced by its value.
settings:
  rate: 8000
  mfcc: {window_ms: 20, coefficients: 26}
  features: ["MFCC19,19", "SDC19,2,4,2", "MSDC19,1,2,2", "FSDC2,{19,1,2,2}{17,2,4,2}"]
  sweep_features: ["MSDC19,1,2,2", "MFCC19,19"]
  # Three shapes (d, P, k), each at two small and two large N, so that N alone is compared.
  sdc_sweep:
    ["SDC7,1,3,7", "SDC10,1,3,7", "SDC17,1,3,7", "SDC19,1,3,7",
     "SDC7,2,4,2", "SDC10,2,4,2", "SDC17,2,4,2", "SDC19,2,4,2",
     "SDC7,1,2,2", "SDC10,1,2,2", "SDC17,1,2,2", "SDC19,1,2,2"]
  mixtures: [32, 64, 128, 256, 512, 1024, 2048]
  working_mixtures: 256
  whisper_precision: int8
  folds: 5
  unseen_share: 0.33

# Each entry is a set of systems: one for every combination of its lists. With `uniform`,
# differences between the classes in bandwidth, level or duration are normalised away.
systems:
  paper: {system: gmm-ubm, feature: $features, mixtures: $largest_mixtures}
  sweep: {system: gmm-ubm, feature: $sweep_features, mixtures: $mixtures}
  sdc-sweep: {system: gmm-ubm, feature: $sdc_sweep, mixtures: $working_mixtures}
  paper-gmm: {system: gmm-ubm, feature: $sweep_features, mixtures: $working_mixtures}
  paper-svm: {system: svm, feature: $sweep_features, mixtures: $working_mixtures}
  paper-ls-svm: {system: ls-svm, feature: $sweep_features, mixtures: $working_mixtures}
  leakage:
    {system: gmm-ubm, feature: $first_sweep_feature, mixtures: $working_mixtures,
     scored_on: random-split}
  gmm: &working
    {system: gmm-ubm, feature: "MSDC19,1,2,2", mixtures: $working_mixtures, mute: 30, shrink: true,
     uniform: true, variant: mute30}
  svm: &supervectors {<<: *working, system: svm, centred: true, balanced: true, variant: centred}
  svm-nap: {<<: *supervectors, nuisance_rank: 8, variant: centred+nap}
  i-vector: {<<: *working, system: i-vector, cost: 10, balanced: true}
  pretrained: &head
    {system: pretrained, feature: $pretrained, cost: 10, balanced: true, uniform: true,
     variant: logistic-head}
  earlier-pretrained: {<<: *head, feature: $pretrained_but_last}
  own-guess: {system: pretrained-guess, feature: $pretrained, uniform: true, variant: untrained}
baseline: {set: paper, feature: $first_feature}

choices:
  best-feature: {among: paper}
  best-sdc: {among: sdc-sweep}
  best-mixtures: {among: sweep, per: [feature]}

# Equation 5.
alpha:
  svm: &svm {set: paper-svm, feature: $first_sweep_feature}
  gmm: &gmm {set: paper-gmm, feature: $first_sweep_feature}

# Each candidate is a list of sets, fused by logistic regression, or any one or two systems of the
# set under `some_of`. A `headline` fusion is also evaluated on soundtracks and on unseen classes.
combinations:
  fusion: {system: fusion, variant: logistic, candidates: [[gmm, svm]]}
  heads: {system: fusion, variant: pretrained-only, candidates: [[pretrained]]}
  fusion-pretrained:
    {system: fusion, variant: logistic+pretrained, candidates: [[gmm, svm, pretrained]]}
  # In the ablation, cepstral systems do not improve pretrained ones, so no candidate has both.
  recommended:
    {system: recommended, variant: default, headline: true,
     candidates: [[svm], [gmm, svm], [pretrained]], some_of: pretrained}
  cepstral:
    {system: fusion, variant: best-without-pretrained, needs: pretrained, headline: true,
     candidates: [[svm], [gmm, svm]]}
  lighter:
    {system: fusion, variant: best-without-last-pretrained, needs: earlier-pretrained,
     candidates: [[svm], [gmm, svm], [earlier-pretrained], [gmm, svm, earlier-pretrained]],
     some_of: earlier-pretrained}

claims:
  - text: MFCC outperforms SDC
    better: {set: paper, feature: "MFCC19,19"}
    worse: &sdc {set: paper, feature: "SDC19,2,4,2"}
  - text: SDCs of 17 or more cepstra outperform those of 10 or fewer
    better: {set: sdc-sweep, cepstra: [17, 25]}
    worse: {set: sdc-sweep, cepstra: [1, 10]}
  - text: FSDC outperforms SDC
    better: {set: paper, feature: "FSDC2,{19,1,2,2}{17,2,4,2}"}
    worse: *sdc
  - {text: The SVM outperforms the LS-SVM, better: *svm,
     worse: {set: paper-ls-svm, feature: $first_sweep_feature}}
  - {text: The SVM outperforms the GMM, better: *svm, worse: *gmm}
  - {text: Fusion outperforms the SVM, better: &alpha {set: alpha}, worse: *svm}
  - {text: Fusion outperforms the GMM, better: *alpha, worse: *gmm}

ablation:
  - {text: Centred supervectors of unit length with equal class weights, better: {set: svm},
     worse: *svm}
  - {text: Nuisance attribute projection, better: {set: svm-nap}, worse: {set: svm}}
  - {text: I-vectors instead of the supervector SVM, better: {set: i-vector}, worse: {set: svm}}
  - {text: Logistic fusion of the GMM-UBM with that SVM, better: {set: fusion}, worse: {set: svm}}
  - {text: A pretrained model (mean) instead of that fusion, better: {set: pretrained},
     worse: {set: fusion}}
  - {text: A trained head instead of Whisper's zero-shot prediction, better: {set: pretrained},
     worse: {set: own-guess}}
  - {text: Fusing the pretrained models, better: {set: heads}, worse: {set: pretrained}}
  - {text: Fusing the cepstral systems with them, better: {set: fusion-pretrained},
     worse: {set: heads}}
  - {text: The last pretrained model, better: {set: recommended}, worse: {set: lighter}}
