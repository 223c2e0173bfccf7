//! What the name of a dumped file says about it.

use super::Stage;

/// In the order of preference.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Form {
    Text,
    Proto,
    ProtoText,
    Stablehlo,
}

#[derive(Debug, PartialEq)]
pub(super) struct Role<'n> {
    pub stem: &'n str,
    pub stage: Stage,
    pub form: Form,
}

/// `None` for a file that holds no stage of a module.
pub(super) fn role(file: &str) -> Option<Role<'_>> {
    const FORMS: [(&str, Form); 3] = [
        (".txt", Form::Text),
        (".hlo.pb", Form::Proto),
        (".hlo.pbtxt", Form::ProtoText),
    ];
    let file = [".gz", ".zst"]
        .iter()
        .find_map(|ending| file.strip_suffix(ending))
        .unwrap_or(file);
    let (base, form) = FORMS
        .iter()
        .find_map(|&(ending, form)| Some((file.strip_suffix(ending)?, form)))?;
    let (stem, stage) = if let Some(stem) = base.strip_suffix(".before_optimizations") {
        (stem, Stage::Before)
    } else if let Some(stem) = base.strip_suffix(".after_spmd_partitioner") {
        (stem, Stage::Partitioned)
    } else if let Some((before, _)) = base.split_once(".after_spmd-partitioning.") {
        // A step's number and a pipeline's name come between.
        (before.rsplitn(3, '.').nth(2)?, Stage::Partitioned)
    } else {
        // The device comes between, and a card's name has a dot of its own: `sm_9.0a_gpu_`.
        let before = base.strip_suffix("after_optimizations")?;
        match before.rsplit_once(".sm_") {
            Some((stem, _)) if before.ends_with("_gpu_") => (stem, Stage::Optimized),
            _ => (before.rsplit_once('.')?.0, Stage::Optimized),
        }
    };
    Some(Role { stem, stage, form })
}

/// A timestamp may come before `module_0003.NAME`.
pub(super) fn number_and_name(stem: &str) -> (Option<u64>, &str) {
    let Some((_, numbered)) = stem.split_once("module_") else {
        return (None, stem);
    };
    let (number, name) = numbered.split_once('.').unwrap_or((numbered, stem));
    // A TPU's compiler adds the number of its build.
    let name = match name.rsplit_once(".cl_") {
        Some((plain, build)) if build.parse::<u64>().is_ok() => plain,
        _ => name,
    };
    number
        .parse()
        .map_or((None, stem), |number| (Some(number), name))
}

#[test]
fn every_stage_of_a_module_has_its_stem() {
    let stage = |rest: &str| {
        let name = format!("module_0002.jit_f.7.{rest}");
        role(&name).map(|role| (role.stem == "module_0002.jit_f.7").then_some(role.stage))
    };
    assert_eq!(
        stage("before_optimizations.hlo.pb.gz"),
        Some(Some(Stage::Before))
    );
    assert_eq!(
        stage("after_spmd_partitioner.txt"),
        Some(Some(Stage::Partitioned))
    );
    assert_eq!(
        stage("0001.spmd.after_spmd-partitioning.before_x.txt"),
        Some(Some(Stage::Partitioned))
    );
    assert_eq!(
        stage("cpu_after_optimizations.txt"),
        Some(Some(Stage::Optimized))
    );
    assert_eq!(
        stage("sm_9.0a_gpu_after_optimizations.txt"),
        Some(Some(Stage::Optimized))
    );
    assert_eq!(stage("cpu_after_optimizations-buffer-assignment.txt"), None);
}
