//! Gives each `?` of a signature the expression that an export must state for it.
//!
//! JAX leaves the parameters' expressions in the messages of its shape assertions. The results'
//! are fitted to the shapes that refining gives at some sizes, and checked at others.

use std::collections::BTreeMap;

use crate::stablehlo::input::Input;
use crate::stablehlo::refine::{Specialization, refine};
use crate::stablehlo::tree::{DYNAMIC, MlirModule, TensorType, Type};
use crate::stablehlo::{read, signature, syntax};
use crate::support::error::{Error, Result};

/// An expression for each dimension of each array.
type Sizes = Vec<Vec<String>>;
/// A value for each variable.
type Point = BTreeMap<String, i64>;

/// Of the parameters, and then of the results.
pub(super) fn sizes(
    module: &MlirModule,
    parameters: &[TensorType],
    results: &[TensorType],
) -> Result<Sizes> {
    if !parameters.iter().chain(results).any(is_symbolic) {
        return Ok(named(&[parameters, results].concat(), |_, _| String::new()));
    }
    // Without JAX's word, sizes are tied together only as far as the module needs.
    let candidates = stated(module, parameters).map_or_else(
        || {
            vec![
                named(parameters, |array, axis| format!("d{array}_{axis}")),
                named(parameters, |_, axis| format!("d{axis}")),
                named(parameters, |_, _| "d".to_owned()),
            ]
        },
        |stated| vec![stated],
    );
    let with_results = |parameters: Sizes| {
        let fitted = fit(module, &parameters)?;
        Some([parameters, fitted].concat())
    };
    candidates
        .into_iter()
        .find_map(with_results)
        .ok_or_else(|| {
            Error::input("the results' symbolic sizes are no sums or products of the parameters'")
                .with_help(
                    "give the export that the module came from, or fix the sizes with --shape",
                )
        })
}

fn is_symbolic(ty: &TensorType) -> bool {
    ty.dims.contains(&DYNAMIC)
}

fn named(types: &[TensorType], name: impl Fn(usize, usize) -> String) -> Sizes {
    let sizes = |(array, ty): (usize, &TensorType)| {
        let size = |(axis, &size): (usize, &i64)| match size {
            DYNAMIC => name(array, axis),
            size => size.to_string(),
        };
        ty.dims.iter().enumerate().map(size).collect()
    };
    types.iter().enumerate().map(sizes).collect()
}

/// From `specifications: args[0].shape = (b, 4),args[2].shape = (2*b,). Obtained`.
fn stated(module: &MlirModule, parameters: &[TensorType]) -> Option<Sizes> {
    let mut message = None;
    for op in &module.entry().ok()?.region(0).ok()?.ops {
        message = message.or(op.attrs.text("error_message"));
    }
    let (_, listed) = message?.split_once("shapes specifications: ")?;
    let shapes = listed.split(". Obtained").next()?.split(".shape = ");
    let mut shapes = shapes.skip(1);
    let mut sizes = named(parameters, |_, _| String::new());
    for (ty, own) in parameters.iter().zip(&mut sizes) {
        if is_symbolic(ty) {
            let inside = syntax::Cursor::new(shapes.next()?, 0).group('(')?;
            let parts = inside.split(',').map(str::trim).filter(|it| !it.is_empty());
            *own = parts.map(str::to_owned).collect();
        }
    }
    let mut ranks = parameters.iter().zip(&sizes);
    let fits = ranks.all(|(ty, own)| ty.dims.len() == own.len());
    (fits && shapes.next().is_none()).then_some(sizes)
}

/// Takes sums of products, such as `2*b*c^2 - 1`.
fn evaluate(expression: &str, point: &Point) -> Option<i64> {
    let factor = |text: &str| {
        let (base, power) = text.split_once('^').unwrap_or((text, "1"));
        let base = point.get(base.trim()).copied().or(base.trim().parse().ok());
        base?.checked_pow(power.trim().parse().ok()?)
    };
    let term = |text: &str| {
        let (sign, text) = text.strip_prefix('-').map_or((1, text), |rest| (-1, rest));
        text.split('*')
            .try_fold(sign, |product: i64, it| product.checked_mul(factor(it)?))
    };
    let signed = expression.replace(" - ", " + -");
    signed
        .split(" + ")
        .try_fold(0, |sum: i64, it| sum.checked_add(term(it)?))
}

fn fit(module: &MlirModule, parameters: &Sizes) -> Option<Sizes> {
    let words = parameters.iter().flatten();
    let words = words.flat_map(|size| size.split(|c: char| !c.is_alphanumeric() && c != '_'));
    let variables = words.filter(|word| word.starts_with(|c: char| !c.is_ascii_digit()));
    let variables = std::collections::BTreeSet::from_iter(variables);
    let point = |value: &dyn Fn(i64) -> i64| -> Point {
        let numbered = variables.iter().zip(0..);
        numbered
            .map(|(&name, at)| (name.to_owned(), value(at)))
            .collect()
    };
    let refined = |point: &Point| {
        let dims = |sizes: &Vec<String>| sizes.iter().map(|size| evaluate(size, point)).collect();
        let shapes = parameters.iter().map(dims).collect();
        let specialization = Specialization {
            platform_index: None,
            shapes,
        };
        refine(module, &specialization).ok()
    };
    let sample = |point: Point| {
        let dims = |ty: Type| match ty {
            Type::Tensor(tensor) if !is_symbolic(&tensor) => Some(tensor.dims),
            _ => None,
        };
        let results = signature::results(&refined(&point)?).ok()?.into_iter();
        Some((point, results.map(dims).collect::<Option<Vec<_>>>()?))
    };
    let base = sample(point(&|at| 24 * (at + 2)))?;
    // MLIR's verifier tells whether sizes that differ here had to be equal.
    read(&Input::generated(&refined(&base.0)?.to_string()).ok()?).ok()?;
    let doubled = |&name: &&str| {
        let mut point = base.0.clone();
        *point.get_mut(name)? *= 2;
        sample(point)
    };
    let steps: Vec<_> = variables.iter().map(doubled).collect::<Option<_>>()?;
    // The module's own assertions may refuse some of these.
    let checks = [
        point(&|at| 1 + at),
        point(&|at| 7 + 4 * at),
        point(&|at| 40 * (at + 3)),
        point(&|at| 1024 + 8 * at),
    ];
    let checks: Vec<_> = checks.into_iter().filter_map(sample).collect();
    let expression = |array: usize, axis: usize| {
        let size = base.1[array][axis];
        let stepped: Vec<i64> = steps.iter().map(|step| step.1[array][axis]).collect();
        let holds = |expression: &String| {
            let mut samples = [&base].into_iter().chain(&steps).chain(&checks);
            samples.all(|(at, dims)| evaluate(expression, at) == Some(dims[array][axis]))
        };
        let forms = [sum, product].into_iter();
        forms
            .filter_map(|form| form(&base.0, size, &stepped))
            .find(holds)
    };
    let array = |(array, dims): (usize, &Vec<i64>)| {
        (0..dims.len())
            .map(|axis| expression(array, axis))
            .collect()
    };
    base.1.iter().enumerate().map(array).collect()
}

/// `stepped` has the size after each variable of `point` is doubled.
fn sum(point: &Point, size: i64, stepped: &[i64]) -> Option<String> {
    let mut terms = Vec::new();
    let mut rest = size;
    for ((name, value), larger) in point.iter().zip(stepped) {
        let slope = (larger - size) / value;
        rest -= slope * value;
        if slope != 0 {
            terms.push(format!("{slope}*{name}"));
        }
    }
    terms.push(rest.to_string());
    Some(terms.join(" + ").replace(" + -", " - "))
}

fn product(point: &Point, size: i64, stepped: &[i64]) -> Option<String> {
    let mut factors = Vec::new();
    let mut rest = size;
    for ((name, value), larger) in point.iter().zip(stepped) {
        for _ in 0..larger.checked_div(size)?.checked_ilog2()? {
            rest /= value;
            factors.push(name.clone());
        }
    }
    factors.insert(0, rest.to_string());
    Some(factors.join("*"))
}
