//! Array files, input specs, generated values and comparison.

use std::collections::HashSet;

use xlatool::hlo::ElementType::{self, *};
use xlatool::hlo::numeric::FloatFormat;
use xlatool::support::error::{Fault, Result};
use xlatool::tensor::{
    Archive, Fill, InputSpec, Scalar, Tensor, Tolerance, compare, generate, npy,
};

use crate::common::{self, Scratch, scratch};

fn spec(text: &str, element: ElementType, dims: &[usize]) -> Result<Tensor> {
    text.parse::<InputSpec>()?
        .resolve(element, dims, || generate(element, dims, Fill::Default, 0))
}

fn counting(element: ElementType, dims: &[usize]) -> Tensor {
    let values: Vec<_> = (0..dims.iter().product::<usize>() as i128)
        .map(Scalar::Integer)
        .collect();
    Tensor::from_scalars(element, dims, &values).unwrap()
}

fn reals(tensor: &Tensor) -> Vec<f64> {
    tensor.scalars().map(|value| value.parts().0).collect()
}

#[track_caller]
fn refuses<T>(result: Result<T>, words: &str) {
    let error = result.err().expect(words);
    assert!(
        format!("{error} {}", error.help().unwrap_or_default()).contains(words),
        "{error}"
    );
}

fn numpy_files() -> Scratch {
    let folder = scratch();
    common::finish(
        &mut folder.command(&common::python(), &["-c", include_str!("arrays.py")]),
        b"",
    )
    .succeeds();
    folder
}

#[test]
fn numpy_files_are_read_and_written_alike() {
    let folder = numpy_files();
    let load = |name: &str, element, dims: &[usize]| {
        spec(&format!("@{}", folder.path(name).display()), element, dims)
    };
    for name in [
        "plain.npy",
        "fortran.npy",
        "big-endian.npy",
        "version2.npy",
        "version3.npy",
        "named.npz:x",
    ] {
        assert_eq!(
            load(name, F32, &[2, 3, 4]).unwrap(),
            counting(F32, &[2, 3, 4]),
            "{name}"
        );
    }
    assert_eq!(
        load("complex.npy", C64, &[1]).unwrap().get(0),
        Scalar::Complex(1.0, 2.0)
    );
    assert_eq!(reals(&load("s4.npy", S4, &[3]).unwrap()), [-8.0, 7.0, -1.0]);
    assert!(load("large.npy", S64, &[100_000]).unwrap().is_mapped());
    for name in [
        "plain.npy",
        "scalar.npy",
        "empty.npy",
        "large.npy",
        "rounded-bf16.npy",
    ] {
        npy::write(
            &folder.path("copy"),
            &npy::read(&folder.path(name)).unwrap().typed().unwrap(),
        )
        .unwrap();
        assert!(
            std::fs::read(folder.path("copy")).unwrap()
                == std::fs::read(folder.path(name)).unwrap(),
            "{name}"
        );
    }
    refuses(
        load("plain.npy", BF16, &[2, 3, 4]),
        "holds f32[2,3,4], but bf16[2,3,4] is expected convert it",
    );
    refuses(load("objects.npy", F32, &[1]), "pickled");
    refuses(load("named.npz", F32, &[1]), "holds 2 arrays: `w`, `x`");
    folder.write(
        "cut.npy",
        &std::fs::read(folder.path("plain.npy")).unwrap()[..130],
    );
    refuses(
        load("cut.npy", F32, &[2, 3, 4]),
        "promises 96 bytes, and 2 follow",
    );

    let arranged = |name, parameters: &[&str]| -> Result<Vec<_>> {
        let arrays = arrange(&Archive::read(&folder.path(name))?, parameters)?;
        Ok(arrays
            .into_iter()
            .map(|array| array.map(|array| array.typed().unwrap()))
            .collect())
    };
    let (x, w) = (
        Some(counting(F32, &[2, 3, 4])),
        Some(counting(S64, &[100_000])),
    );
    assert_eq!(
        arranged("numbered.npz", &["a", "b", "c"]).unwrap(),
        [x.clone(), w.clone(), None]
    );
    assert_eq!(
        arranged("named.npz", &["x.1", "b", "w.1"]).unwrap(),
        [x.clone(), None, w.clone()]
    );
    assert_eq!(arranged("named.npz", &["p0", "p1"]).unwrap(), [w, x]);
    refuses(arranged("named.npz", &["a", "b"]), "cannot tell");
    refuses(
        arranged("named.npz", &["x", "v"]),
        "cannot tell which parameter takes `w`",
    );
    refuses(arranged("numbered.npz", &["a"]), "is left for `arr_1`");
}

#[test]
fn rounding_agrees_with_ml_dtypes() {
    let folder = numpy_files();
    let values = npy::read(&folder.path("values.npy"))
        .unwrap()
        .typed()
        .unwrap();
    for &element in ElementType::ALL
        .iter()
        .filter(|e| e.is_float() && (e.bit_width() <= 8 || **e == BF16))
    {
        let format = FloatFormat::of(element).unwrap();
        let theirs = npy::read(&folder.path(format!("rounded-{element}.npy"))).unwrap();
        for (value, want) in reals(&values)
            .into_iter()
            .zip(reals(&theirs.expect(element, values.dims()).unwrap()))
        {
            let got = format.decode(format.encode(value));
            assert!(
                got.to_bits() == want.to_bits() || got.is_nan() && want.is_nan(),
                "{value} in {element}: {got}, not {want}"
            );
        }
    }
}

#[test]
fn safetensors_are_matched_by_name_only() {
    let table = r#"{"__metadata__":{},"b":{"dtype":"BF16","shape":[1],"data_offsets":[1,3]},"a":{"dtype":"I8","shape":[],"data_offsets":[0,1]}}"#;
    let bytes = [
        &(table.len() as u64).to_le_bytes(),
        table.as_bytes(),
        &[0xff, 0x80, 0x3f],
    ]
    .concat();
    let archive = Archive::from_bytes("w", bytes.clone()).unwrap();
    let arrays = arrange(&archive, &["a", "b"])
        .unwrap()
        .into_iter()
        .map(|array| array.unwrap().typed().unwrap());
    assert_eq!(
        arrays
            .map(|array| array.summary().to_string())
            .collect::<Vec<_>>(),
        ["s8[] -1", "bf16[1] [1]"]
    );
    refuses(arrange(&archive, &["p", "q"]), "cannot tell");
    refuses(
        Archive::from_bytes("w", bytes[..bytes.len() - 1].to_vec()),
        "cut short",
    );
}

#[test]
fn specs_give_their_values_or_say_what_is_wrong() {
    let cases: [(&str, ElementType, &[usize], &str); 9] = [
        ("2x2xf32=1,2,3,0.1", F32, &[2, 2], "[1, 2, 3, 0.1]"),
        ("3xf16=1.5", F16, &[3], "[1.5, 1.5, 1.5]"),
        ("f32[2,1]=[[1] [-inf]]", F32, &[2, 1], "[1, -inf]"),
        (
            "2xi64=18446744073709551615 0x10",
            U64,
            &[2],
            "[18446744073709551615, 16]",
        ),
        (
            "2xcomplex<f32>=(1, 2),1e-2-3j",
            C64,
            &[2],
            "[1+2j, 0.01-3j]",
        ),
        ("2xi1=true,0", Pred, &[2], "[true, false]"),
        ("-8", S4, &[], "-8"),
        ("zeros", BF16, &[2], "[0, 0]"),
        ("f8E4M3FN=448", F8E4M3FN, &[], "448"),
    ];
    for (text, element, dims, shown) in cases {
        assert_eq!(
            spec(text, element, dims)
                .unwrap()
                .summary()
                .to_string()
                .split_once(' ')
                .unwrap()
                .1,
            shown
        );
    }
    refuses(
        spec("2xf32=1", F32, &[3]),
        "`2xf32=1` is f32[2], but f32[3] is expected",
    );
    refuses(spec("1,2", F32, &[3]), "has 3 elements, but 2 values");
    refuses(spec("300", U8, &[]), "from 0 to 255");
    refuses(spec("1.5", S32, &[]), "does not fit in s32");
    refuses(spec("1e6", F16, &[]), "largest value is 65504");
    refuses(spec("2xf23=1", F32, &[2]), "did you mean `f32`");
    refuses(spec("zeros", F32, &[1 << 24, 1 << 24]), "--max-array-size");
    refuses(spec("zeros", F32, &[1 << 62, 4]), "too large");
    assert_eq!(
        spec("2xf32=1,x", F32, &[2]).unwrap_err().fault(),
        Fault::Usage
    );
}

#[test]
fn generated_values_are_seeded_finite_and_constrained() {
    for &element in ElementType::ALL.iter().filter(|element| element.is_array()) {
        let make = |fill, seed| generate(element, &[3, 40], fill, seed).unwrap();
        assert_eq!(make(Fill::Default, 1), make(Fill::Default, 1));
        assert_ne!(make(Fill::Default, 1), make(Fill::Default, 2), "{element}");
        let distinct = reals(&make(Fill::Distinct, 1));
        assert!(
            reals(&make(Fill::Default, 1))
                .iter()
                .chain(&distinct)
                .all(|value| value.is_finite()),
            "{element}"
        );
        if element.bit_width() >= 8 {
            assert_eq!(
                distinct
                    .iter()
                    .map(|value| value.to_bits())
                    .collect::<HashSet<_>>()
                    .len(),
                120,
                "{element}"
            );
            let summary = generate(element.real_part(), &[99], Fill::Integers(1, 2), 1)
                .unwrap()
                .summary();
            assert_eq!(
                [summary.min, summary.max].map(|bound| bound.unwrap().parts().0),
                [1.0, 2.0],
                "{element}"
            );
        }
    }
    assert_eq!(
        reals(&generate(S8, &[], Fill::Constant(f64::NEG_INFINITY), 0).unwrap()),
        [-128.0]
    );
}

#[test]
fn a_comparison_counts_and_locates_differences() {
    let floats = |text| spec(text, F32, &[2, 2]).unwrap();
    let want = floats("1,nan,inf,4");
    let outcome = |text, rtol| {
        compare(
            &floats(text),
            &want,
            Tolerance {
                rtol,
                ..Tolerance::default()
            },
        )
        .unwrap()
    };
    assert!(
        outcome("1.00001,nan,inf,4", None).agrees() && outcome("1,nan,inf,5", Some(0.3)).agrees()
    );
    assert_eq!(
        outcome("1.1,nan,inf,5", None).to_string(),
        "2 of 4 elements differ (rtol 0.0001, atol 1e-5); worst at [1,1]: got 5, expected 4, error 1 (0.25 relative)"
    );
    assert_eq!(outcome("nan,0,3e38,4", Some(1.0)).mismatches, 3);
    let [got, want] =
        ["9007199254740993", "9007199254740992"].map(|text| spec(text, S64, &[]).unwrap());
    assert!(!compare(&got, &want, Tolerance::default()).unwrap().agrees());
}

#[test]
fn a_summary_shows_the_first_values_and_the_range() {
    let tensor = spec("0,1,2,3,4,5,6,nan,inf,-5", F32, &[10]).unwrap();
    let shown = "f32[10] [0, 1, 2, 3, 4, 5, 6, nan, ...] min -5 max 6 mean 2, 1 NaN, 1 infinite";
    assert_eq!(tensor.summary().to_string(), shown);
    assert_eq!(
        serde_json::to_value(tensor.summary()).unwrap()["first"][7],
        "nan"
    );
    assert_eq!(
        rmp_serde::from_slice::<Tensor>(&rmp_serde::to_vec_named(&tensor).unwrap()).unwrap(),
        tensor
    );
    let literal = xlatool::hlo::Literal::array(tensor.shape(), tensor.bytes().to_vec()).unwrap();
    assert_eq!(Tensor::from_literal(&literal).unwrap(), [tensor]);
}

#[test]
fn uneven_shards_make_the_whole_again() {
    let mut random = fastrand::Rng::with_seed(2);
    for _ in 0..200 {
        let dims = [(); 3].map(|()| random.usize(0..6));
        let (whole, size) = (counting(S16, &dims), dims.map(|dim| dim.div_ceil(2)));
        let starts = (0..8).map(|corner| {
            (0..3)
                .map(|axis| (corner >> axis & 1) * size[axis])
                .collect::<Vec<_>>()
        });
        let shards: Vec<_> = starts
            .clone()
            .map(|start| whole.slice(&start, &size).unwrap())
            .collect();
        assert_eq!(
            Tensor::assemble(S16, &dims, starts.zip(&shards)).unwrap(),
            whole
        );
        assert_eq!(Tensor::stack(&shards).unwrap().unstack().unwrap(), shards);
    }
    assert_eq!(
        reals(&counting(U8, &[2, 3]).slice(&[0, 2], &[2, 2]).unwrap()),
        [2.0, 0.0, 5.0, 0.0]
    );
}

fn arrange(
    archive: &Archive,
    parameters: &[&str],
) -> Result<Vec<Option<xlatool::tensor::StoredArray>>> {
    let names: Vec<_> = parameters.iter().map(|&name| name.into()).collect();
    let found = archive.arrange(&names, "parameter")?;
    if found.strays.is_empty() {
        Ok(found.arrays.into_iter().map(Option::<&_>::cloned).collect())
    } else {
        Err(archive.refuse_strays(&found.strays, &names, "parameter"))
    }
}
