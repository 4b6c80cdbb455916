// prior="independent" on standardised columns, with sufficient statistics.
data {
  int<lower=2> K;
  int<lower=2> d;
  vector[K] n;
  array[K] vector[d] centre;
  array[K] matrix[d, d] scatter_root;
}
parameters {
  simplex[K] class_weight;
  array[K] vector[d] mu;
  array[K] vector<lower=0>[d] sigma;
  array[K] cholesky_factor_corr[d] root;
}
model {
  target += dot_product(n, log(class_weight));
  for (k in 1:K) {
    matrix[d, d] L = diag_pre_multiply(sigma[k], root[k]);
    mu[k] ~ normal(0, 2.5);
    sigma[k] ~ lognormal(0, 1);
    root[k] ~ lkj_corr_cholesky(2);
    target += -n[k] * sum(log(diagonal(L)))
              - 0.5 * sum(columns_dot_self(mdivide_left_tri_low(L, append_col(scatter_root[k], sqrt(n[k]) * (mu[k] - centre[k])))));
  }
}
