# Freezes mgcv's fits in mgcv.json. Run it from the project's root: Rscript tests/reference/mgcv.R
# With a knot at every distinct value, mgcv's "cr" smooth is the cubic smoothing spline.
library(mgcv)
library(jsonlite)

control <- gam.control(newton = list(conv.tol = 1e-11))
values <- function(x) sort(unique(x))
freedom <- function(fit) unname(summary(fit)$edf)

motorcycle <- read.csv("bnpecon/datasets/motorcycle.csv.gz")
times <- values(motorcycle$times)
fit <- gam(accel ~ s(times, bs = "cr", k = length(times)), data = motorcycle,
           knots = list(times = times), method = "REML", control = control)
at <- data.frame(times = c(5, 15, 20.5, 30, 50))
design <- predict(fit, at, type = "lpmatrix")
spline <- list(at = at, estimate = as.vector(design %*% coef(fit)), edf = freedom(fit),
               se = unname(sqrt(rowSums(design %*% fit$Ve * design))))

cps <- read.csv("bnpecon/datasets/cps.csv.gz", stringsAsFactors = TRUE)
cps <- cps[seq(1, nrow(cps), by = 20), ]
knots <- list(age = values(cps$age), education = values(cps$education))
fit <- gam(log(earnings) ~ gender + region + s(age, bs = "cr", k = length(knots$age)) +
             s(education, bs = "cr", k = length(knots$education)),
           data = cps, knots = knots, method = "REML", control = control)
at <- data.frame(age = c(22, 35.5, 60), education = c(9, 12, 17), gender = "male", region = "West")
terms <- predict(fit, at, type = "terms")
additive <- list(at = at, estimate = as.vector(predict(fit, at)), edf = freedom(fit),
                 age = unname(terms[, "s(age)"]), education = unname(terms[, "s(education)"]),
                 coefficient = unname(coef(fit)[2:5]), se = unname(sqrt(diag(fit$Ve))[2:5]))

write_json(list(version = as.character(packageVersion("mgcv")), spline = spline, additive = additive),
           "tests/reference/mgcv.json", digits = 10, auto_unbox = TRUE, pretty = TRUE,
           dataframe = "columns")
