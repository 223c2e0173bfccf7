//! Converts the attributes that the table of counterparts lists, in both directions.

use super::counterparts::{Counterpart, Form};
use crate::hlo::{
    self, DimLabels, DotAlgorithm, Instruction, Kind, Mesh, Precision, Real, ReplicaGroups,
    ResultAccuracy, Value,
};
use crate::stablehlo::sdy::mesh;
use crate::stablehlo::syntax::{self, Cursor};
use crate::stablehlo::tree::{ConvDimensions, Dense, MlirAttr, MlirAttrs, Roles};

/// An algorithm, the type of its operands and of its sums, how many products it takes, and whether
/// sums may be imprecise.
const ALGORITHMS: [(DotAlgorithm, &str, &str, i64, bool); 15] = [
    (DotAlgorithm::AnyF8AnyF8F32, ANY_F8, "f32", 1, false),
    (DotAlgorithm::AnyF8AnyF8F32FastAccum, ANY_F8, "f32", 1, true),
    (DotAlgorithm::Bf16Bf16Fp8X3, ANY_F8, "f32", 3, false),
    (DotAlgorithm::Bf16Bf16Fp8X4, ANY_F8, "f32", 4, false),
    (DotAlgorithm::F16F16F16, "f16", "f16", 1, false),
    (DotAlgorithm::F16F16F32, "f16", "f32", 1, false),
    (DotAlgorithm::Bf16Bf16Bf16, "bf16", "bf16", 1, false),
    (DotAlgorithm::Bf16Bf16F32, "bf16", "f32", 1, false),
    (DotAlgorithm::Bf16Bf16F32X3, "bf16", "f32", 3, false),
    (DotAlgorithm::Bf16Bf16F32X6, "bf16", "f32", 6, false),
    (DotAlgorithm::Bf16Bf16F32X9, "bf16", "f32", 9, false),
    (DotAlgorithm::Tf32Tf32F32, "tf32", "f32", 1, false),
    (DotAlgorithm::Tf32Tf32F32X3, "tf32", "f32", 3, false),
    (DotAlgorithm::F32F32F32, "f32", "f32", 1, false),
    (DotAlgorithm::F64F64F64, "f64", "f64", 1, false),
];

const ANY_F8: &str = "f8E4M3FN";

/// Sets `instruction`'s attributes from an op's; an error is the name of one that HLO cannot hold.
pub fn to_hlo(
    counterpart: &Counterpart,
    attrs: &MlirAttrs,
    find_mesh: impl Fn(&str) -> Option<Mesh>,
    instruction: &mut Instruction,
) -> Result<(), &'static str> {
    for &(name, target, form) in counterpart.attrs {
        let value = match (form, attrs.get(name)) {
            (Form::Field(record, _), _) => {
                let fields = attrs.fields(record);
                Some(if target.kind() == Kind::Int {
                    fields.int(name).unwrap_or(0).into()
                } else {
                    fields.ints(name).into()
                })
            }
            (_, None) => continue,
            (Form::Case(_), Some(case)) if case.as_text() == Some("NOTYPE") => continue,
            (Form::Channel, Some(_)) => match attrs.fields(name).int("handle") {
                Some(handle @ 1..) => Some(handle.into()),
                _ => continue,
            },
            (Form::Groups, Some(attr)) => {
                mesh::read_groups(attr, &find_mesh).map(|groups| ReplicaGroups::List(groups).into())
            }
            (_, Some(attr)) => read(attr, form, target.kind()),
        };
        instruction.set_value(target, value.ok_or(name)?);
    }
    Ok(())
}

fn read(attr: &MlirAttr, form: Form, kind: Kind) -> Option<Value> {
    Some(match (form, attr) {
        (Form::Int | Form::Int32, _) => attr.as_int()?.into(),
        (Form::Float, MlirAttr::Float(value, _)) => Real(*value).into(),
        (Form::Bool | Form::Unit, _) => (*attr != MlirAttr::Bool(false)).into(),
        (Form::Bytes, MlirAttr::String(bytes)) => bytes.clone().into(),
        (Form::Array, _) => attr.as_ints()?.into(),
        (Form::Axis, _) => vec![attr.as_int()?].into(),
        (Form::Case(_), _) => read_case(attr.as_text()?, kind)?,
        (Form::Pairs, _) => attr
            .as_ints()?
            .chunks_exact(2)
            .map(|pair| (pair[0], pair[1]))
            .collect::<Vec<_>>()
            .into(),
        (Form::Precisions, _) => {
            // CHLO's own enum is kept as text.
            let case = |item: &MlirAttr| {
                Precision::from_name(item.as_text()?.trim_end_matches('>').rsplit(' ').next()?)
            };
            attr.items()
                .iter()
                .map(case)
                .collect::<Option<Vec<_>>>()?
                .into()
        }
        (Form::Accuracy, MlirAttr::Record(_, fields)) => read_accuracy(fields)?.into(),
        (Form::Algorithm, MlirAttr::Record(_, fields)) => read_algorithm(fields)?.into(),
        (Form::Labels, _) => {
            let ConvDimensions([input, kernel, output]) = ConvDimensions::parse(attr)?;
            Value::from(DimLabels {
                input_batch: input.named[0],
                input_feature: input.named[1],
                input_spatial: input.spatial,
                kernel_input_feature: kernel.named[0],
                kernel_output_feature: kernel.named[1],
                kernel_spatial: kernel.spatial,
                output_batch: output.named[0],
                output_feature: output.named[1],
                output_spatial: output.spatial,
            })
        }
        _ => return None,
    })
}

fn read_case(case: &str, kind: Kind) -> Option<Value> {
    Some(match kind {
        Kind::Direction => hlo::Direction::from_name(case)?.into(),
        Kind::ComparisonType => hlo::ComparisonType::from_name(case)?.into(),
        Kind::FftType => hlo::FftType::from_name(case)?.into(),
        Kind::Transpose => hlo::Transpose::from_name(case)?.into(),
        Kind::Distribution => hlo::Distribution::from_name(&format!("rng_{case}"))?.into(),
        Kind::RngAlgorithm => hlo::RngAlgorithm::from_name(&format!("rng_{case}"))?.into(),
        _ => return None,
    })
}

fn read_accuracy(fields: &MlirAttrs) -> Option<ResultAccuracy> {
    let real = |name| match fields.get(name) {
        Some(MlirAttr::Float(value, _)) => Some(Real(*value)),
        Some(other) => other.to_string().parse().ok().map(Real),
        None => Some(Real(0.0)),
    };
    let mode = fields.text("mode")?;
    Some(match Cursor::new(mode, mode.find('<')?).group('<')? {
        "DEFAULT" => ResultAccuracy::Default,
        "HIGHEST" => ResultAccuracy::Highest,
        _ => ResultAccuracy::Tolerance {
            atol: real("atol")?,
            rtol: real("rtol")?,
            ulps: fields.int("ulps").unwrap_or(0),
        },
    })
}

fn read_algorithm(fields: &MlirAttrs) -> Option<DotAlgorithm> {
    let ty = |name| {
        fields.get(name).map(MlirAttr::to_string).map(|ty| {
            if ty.starts_with("f8") {
                ANY_F8.to_owned()
            } else {
                ty
            }
        })
    };
    let operands = ty("lhs_precision_type")?;
    let sums = ty("accumulation_type")?;
    let wanted = (
        &*operands,
        &*sums,
        fields.int("num_primitive_operations")?,
        fields.flag("allow_imprecise_accumulation"),
    );
    let found = ALGORITHMS
        .iter()
        .find(|&&(_, operands, sums, products, fast)| (operands, sums, products, fast) == wanted)?;
    (ty("rhs_precision_type")? == operands).then_some(found.0)
}

/// The op's attributes from an instruction's; an error is the name of one that StableHLO cannot
/// hold.
pub fn from_hlo(
    counterpart: &Counterpart,
    instruction: &Instruction,
) -> Result<MlirAttrs, &'static str> {
    let has_place = |attr: hlo::Attr| {
        counterpart
            .attrs
            .iter()
            .any(|&(_, source, _)| source == attr)
    };
    let precision = [hlo::Attr::ResultAccuracy, hlo::Attr::DotAlgorithm];
    if let Some(lost) = precision
        .into_iter()
        .find(|&attr| instruction.has(attr) && !has_place(attr))
    {
        return Err(lost.name());
    }
    let mut attrs = MlirAttrs::default();
    for &(name, source, form) in counterpart.attrs {
        let always = matches!(
            form,
            Form::Int | Form::Bool | Form::Array | Form::Pairs | Form::Field(..)
        );
        let value = match instruction.value(source) {
            Some(value) => Some(value.clone()),
            None if matches!(form, Form::Groups) => Some(ReplicaGroups::List(Vec::new()).into()),
            None if source == hlo::Attr::TransposeA => Some(hlo::Transpose::NoTranspose.into()),
            None if always => source.default_value(),
            None => None,
        };
        let Some(value) = value else { continue };
        let attr = write(&value, form, counterpart.op.starts_with("chlo.")).ok_or(source.name())?;
        match form {
            Form::Field(record, kind) => {
                let mut fields = attrs.fields(record).clone();
                fields.set(name, attr);
                attrs.set(record, MlirAttr::Record(kind.to_owned(), fields));
            }
            _ => attrs.set(name, attr),
        }
    }
    Ok(attrs)
}

fn write(value: &Value, form: Form, is_chlo: bool) -> Option<MlirAttr> {
    Some(match (form, value) {
        (Form::Int, Value::Int(value)) => MlirAttr::int(*value),
        (Form::Int32, Value::Int(value)) => MlirAttr::int32(*value),
        (Form::Field(..), Value::Int(value)) => MlirAttr::number(*value),
        (Form::Field(..), Value::Ints(values)) => MlirAttr::numbers(values),
        (Form::Array, Value::Ints(values)) => MlirAttr::array(values.clone()),
        (Form::Axis, Value::Ints(values)) if values.len() == 1 => MlirAttr::int(values[0]),
        // To StableHLO, channel 0 is no channel.
        (Form::Channel, Value::Int(handle)) => channel((*handle).max(1), 1),
        (Form::Unit, _) => MlirAttr::Unit,
        (Form::Case(kind), _) => MlirAttr::case(
            kind,
            &case_name(value)?.trim_start_matches("rng_").to_uppercase(),
        ),
        (_, Value::Bool(value)) => MlirAttr::Bool(*value),
        (_, Value::Float(value)) => MlirAttr::Float(f64::from(value.0 as f32), "f32".to_owned()),
        (_, Value::Bytes(bytes)) => MlirAttr::string(bytes),
        (_, Value::Pairs(pairs)) => MlirAttr::Dense(Dense::table(
            &pairs.iter().flat_map(|&(a, b)| [a, b]).collect::<Vec<_>>(),
            2,
        )),
        (_, Value::ReplicaGroups(groups)) => write_groups(&groups.to_lists().ok()?),
        (_, Value::Precisions(precisions)) if !precisions.contains(&Precision::PackedNibble) => {
            let cases = precisions
                .iter()
                .map(|precision| precision.name().to_uppercase());
            let attr = |case: String| {
                if is_chlo {
                    MlirAttr::Raw(format!("#chlo<precision {case}>"))
                } else {
                    MlirAttr::case("precision", &case)
                }
            };
            MlirAttr::List(cases.map(attr).collect())
        }
        (_, Value::Accuracy(accuracy)) => write_accuracy(accuracy),
        (_, Value::DotAlgorithm(algorithm)) => write_algorithm(*algorithm)?,
        (_, Value::DimLabels(labels)) => {
            let roles = |named, spatial: &[i64]| Roles {
                named,
                spatial: spatial.to_vec(),
            };
            let input = roles(
                [labels.input_batch, labels.input_feature],
                &labels.input_spatial,
            );
            let kernel = roles(
                [labels.kernel_input_feature, labels.kernel_output_feature],
                &labels.kernel_spatial,
            );
            let output = roles(
                [labels.output_batch, labels.output_feature],
                &labels.output_spatial,
            );
            ConvDimensions([input, kernel, output]).to_attr()
        }
        _ => return None,
    })
}

fn case_name(value: &Value) -> Option<&'static str> {
    Some(match value {
        Value::Direction(case) => case.name(),
        Value::ComparisonType(case) => case.name(),
        Value::FftType(case) => case.name(),
        Value::Transpose(case) => case.name(),
        Value::Distribution(case) => case.name(),
        Value::RngAlgorithm(case) => case.name(),
        _ => return None,
    })
}

pub fn channel(handle: i64, kind: i64) -> MlirAttr {
    MlirAttr::record(
        "channel_handle",
        [
            ("handle", MlirAttr::number(handle)),
            ("type", MlirAttr::number(kind)),
        ],
    )
}

pub fn write_groups(groups: &[Vec<i64>]) -> MlirAttr {
    let width = groups.iter().map(Vec::len).max().unwrap_or(0);
    let padded = groups.iter().flat_map(|group| {
        group
            .iter()
            .copied()
            .chain(std::iter::repeat(-1))
            .take(width)
    });
    MlirAttr::Dense(Dense::table(&padded.collect::<Vec<_>>(), width))
}

fn write_accuracy(accuracy: &ResultAccuracy) -> MlirAttr {
    let (mode, atol, rtol, ulps) = match *accuracy {
        ResultAccuracy::Default => ("DEFAULT", 0.0, 0.0, 0),
        ResultAccuracy::Highest => ("HIGHEST", 0.0, 0.0, 0),
        ResultAccuracy::Tolerance { atol, rtol, ulps } => ("TOLERANCE", atol.0, rtol.0, ulps),
    };
    let [atol, rtol] = [atol, rtol].map(|value| MlirAttr::Float(value, String::new()));
    let mode = MlirAttr::Raw(format!("#stablehlo.result_accuracy_mode<{mode}>"));
    MlirAttr::record(
        "result_accuracy",
        [
            ("atol", atol),
            ("rtol", rtol),
            ("ulps", MlirAttr::number(ulps)),
            ("mode", mode),
        ],
    )
}

fn write_algorithm(algorithm: DotAlgorithm) -> Option<MlirAttr> {
    let &(_, operands, sums, products, fast) =
        ALGORITHMS.iter().find(|(known, ..)| *known == algorithm)?;
    let ty = |name: &str| MlirAttr::Raw(name.to_owned());
    let fields = [
        ("lhs_precision_type", ty(operands)),
        ("rhs_precision_type", ty(operands)),
        ("accumulation_type", ty(sums)),
        ("lhs_component_count", MlirAttr::number(1)),
        ("rhs_component_count", MlirAttr::number(1)),
        ("num_primitive_operations", MlirAttr::number(products)),
        ("allow_imprecise_accumulation", MlirAttr::Bool(fast)),
    ];
    Some(MlirAttr::record("dot_algorithm", fields))
}

/// A dictionary that HLO holds as text, such as a typed call's `backend_config`. MLIR parses the
/// values later.
pub fn parse_dictionary(text: &str) -> Option<MlirAttr> {
    let mut cursor = Cursor::new(text, 0);
    let entries = syntax::entries(cursor.group('{')?);
    let entry = |(name, value): (&str, &str)| {
        (
            syntax::unquote_text(name),
            if value.is_empty() {
                MlirAttr::Unit
            } else {
                MlirAttr::Raw(value.to_owned())
            },
        )
    };
    cursor
        .rest()
        .is_empty()
        .then(|| MlirAttr::Dict(MlirAttrs(entries.into_iter().map(entry).collect())))
}
