# Freezes np's kernel regressions and KernSmooth's plug-in bandwidth in kernel_regression.json.
# Run from this folder: Rscript kernel_regression.R
suppressMessages({library(np); library(KernSmooth); library(jsonlite)})
options(np.messages = FALSE)
set.seed(1)
n <- 200
x <- round(runif(n, -2, 2), 6)
z <- round(runif(n, 0, 3), 1)
group <- sample(0:2, n, TRUE)
rank <- sample(0:3, n, TRUE)
y <- round(sin(2 * x) + z^2 / 4 + 0.4 * (group == 1) + 0.2 * rank + rnorm(n, sd = 0.4), 6)
typed <- function(d) transform(d, group = factor(group, 0:2), rank = ordered(rank, 0:3))
data <- data.frame(y, x, z, group, rank)
at <- data.frame(x = c(-1.5, 0, 0.5, 1.9), z = c(1, 0.25, 2, 1.5), group = c(0, 1, 2, 0), rank = 0:3)

select <- function(columns, degree, kernel, ...) {
  npregbw(xdat = typed(data)[columns], ydat = y, regtype = c("lc", "ll")[degree + 1],
          ckertype = kernel, ukertype = "liracine", okertype = "liracine", ...)
}
fixed <- function(columns, degree, kernel, bandwidths) {
  chosen <- select(columns, degree, kernel, bws = bandwidths, bandwidth.compute = FALSE)
  fit <- npreg(chosen, txdat = typed(data)[columns], tydat = y, exdat = typed(at)[columns],
               gradients = TRUE)
  list(columns = I(columns), degree = degree, kernel = kernel, bandwidths = I(bandwidths),
       mean = fit$mean, slope = fit$grad[, 1],
       r_squared = npreg(chosen, txdat = typed(data)[columns], tydat = y)$R2)
}
searched <- function(columns, degree, kernel, method) {
  chosen <- select(columns, degree, kernel, bwmethod = method)
  list(columns = I(columns), degree = degree, kernel = kernel, bandwidths = I(chosen$bw),
       rule = c(cv.ls = "cv-ls", cv.aic = "aic")[[method]], score = chosen$fval)
}
mixed <- c("x", "z", "group", "rank")
motorcycle <- read.csv("../../bnpecon/datasets/motorcycle.csv.gz")
write_json(list(
  np = as.character(packageVersion("np")), data = as.list(data), at = as.list(at),
  fixed = list(
    fixed("x", 0, "gaussian", 0.2), fixed("x", 1, "epanechnikov", 0.3),
    fixed(c("x", "z"), 1, "gaussian", c(0.3, 0.6)),
    fixed(mixed, 0, "gaussian", c(0.3, 0.6, 0.2, 0.5)),
    fixed(mixed, 1, "epanechnikov", c(0.5, 0.8, 0.2, 0.5))),
  searched = list(
    searched("x", 0, "gaussian", "cv.ls"), searched("x", 1, "epanechnikov", "cv.ls"),
    searched(c("x", "z"), 1, "gaussian", "cv.ls"), searched(mixed, 0, "gaussian", "cv.ls"),
    searched(mixed, 1, "gaussian", "cv.ls"), searched(c("x", "z"), 1, "gaussian", "cv.aic"),
    searched(c("x", "group"), 0, "gaussian", "cv.aic")),
  plug_in = list(simulated = dpill(x, y), motorcycle = dpill(motorcycle$times, motorcycle$accel))
), "kernel_regression.json", auto_unbox = TRUE, digits = NA)
