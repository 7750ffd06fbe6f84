# Freezes np's kernel densities and R's Sheather-Jones bandwidth in densities.json.
# Run from this folder: Rscript densities.R
suppressMessages({library(np); library(jsonlite)})
options(np.messages = FALSE)
set.seed(1)
n <- 300
group <- sample(0:2, n, TRUE, c(0.5, 0.3, 0.2))
x <- round(rnorm(n) + group / 2, 8)
z <- round(rnorm(n) + x / 2, 8)
data <- data.frame(x, z, group = factor(group))
at <- data.frame(x = c(-1, 0, 0.5, 2), z = c(0, -1, 0.5, 1), group = factor(c(0, 1, 2, 0)))

fixed <- function(columns, bandwidths, kernel) {
  chosen <- npudensbw(data[columns], bws = bandwidths, bandwidth.compute = FALSE, ckertype = kernel)
  list(columns = I(columns), bandwidths = I(bandwidths), kernel = kernel,
       density = npudens(chosen, tdat = data[columns], edat = at[columns])$dens)
}
searched <- function(columns, method) {
  chosen <- npudensbw(data[columns], bwmethod = method)
  list(columns = I(columns), rule = sub(".", "-", method, fixed = TRUE), bandwidths = I(chosen$bw))
}

write_json(list(
  np = as.character(packageVersion("np")),
  data = list(x = x, z = z, group = group),
  at = list(x = at$x, z = at$z, group = c(0, 1, 2, 0)),
  fixed = list(
    fixed("x", 0.3, "gaussian"), fixed("x", 0.3, "epanechnikov"),
    fixed(c("x", "z"), c(0.3, 0.5), "gaussian"),
    fixed(c("x", "z", "group"), c(0.3, 0.5, 0.2), "gaussian"),
    fixed(c("x", "group"), c(0.4, 0.1), "epanechnikov")
  ),
  searched = list(
    searched("x", "cv.ls"), searched("x", "cv.ml"),
    searched(c("x", "z"), "cv.ls"), searched(c("x", "z"), "cv.ml"),
    searched(c("x", "group"), "cv.ls"), searched(c("x", "z", "group"), "cv.ml")
  ),
  sheather_jones = bw.SJ(x, nb = 100000L, tol = 1e-8)
), "densities.json", digits = NA, auto_unbox = TRUE)
