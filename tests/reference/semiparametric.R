# np's partially linear and smooth coefficient fits at given bandwidths.
# Run from this folder: Rscript semiparametric.R
library(np)
library(jsonlite)
options(np.messages = FALSE)

set.seed(1)
n <- 120
d <- data.frame(z = round(runif(n), 3), u = round(rnorm(n), 3), b = rbinom(n, 1, 0.4))
d$a <- round(rnorm(n) + sin(4 * d$z), 3)
d$y <- round(sin(6 * d$z) + (1 + d$z) * d$a - 0.5 * d$b + 0.3 * d$u + rnorm(n, sd = 0.3), 3)
at <- data.frame(z = c(0.2, 0.5, 0.9), u = c(-0.5, 0, 1), b = c(0, 1, 1), a = c(1, -0.5, 0.3))
linear <- c("a", "b")
widths <- c(z = 0.08, u = 0.7)

robinson <- function(smooth, type) {
  bws <- matrix(widths[smooth], 3, length(smooth), byrow = TRUE)
  bw <- npplregbw(xdat = d[linear], ydat = d$y, zdat = d[smooth], bws = bws, regtype = type,
                  bandwidth.compute = FALSE)
  fit <- npplreg(bws = bw, txdat = d[linear], tydat = d$y, tzdat = d[smooth],
                 exdat = at[linear], ezdat = at[smooth])
  list(coefficient = unname(coef(fit)), mean = fitted(fit))
}

varying <- function(smooth) {
  bw <- npscoefbw(xdat = d[linear], ydat = d$y, zdat = d[smooth], bws = unname(widths[smooth]),
                  bandwidth.compute = FALSE)
  fit <- npscoef(bws = bw, txdat = d[linear], tydat = d$y, tzdat = d[smooth], exdat = at[linear],
                 ezdat = at[smooth], betas = TRUE, iterate = FALSE, errors = FALSE)
  list(coefficient = unname(coef(fit)), mean = fitted(fit))
}

searched <- npscoefbw(xdat = d[linear], ydat = d$y, zdat = d["z"])
write_json(list(
  version = as.character(packageVersion("np")), data = as.list(d), at = as.list(at),
  bandwidth = as.list(widths),
  robinson = list(z = list(lc = robinson("z", "lc"), ll = robinson("z", "ll")),
                  "z + u" = list(lc = robinson(c("z", "u"), "lc"), ll = robinson(c("z", "u"), "ll"))),
  varying = list(z = varying("z"), "z + u" = varying(c("z", "u"))),
  searched = list(bandwidth = searched$bw, score = searched$fval)
), "semiparametric.json", auto_unbox = TRUE, digits = NA)
