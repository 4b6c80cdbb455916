from bayesnb.estimator.importance import hidden as hidden
