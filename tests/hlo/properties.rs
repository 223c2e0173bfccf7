//! Seeded: a failure names its seed, and repeats.

use fastrand::Rng;
use xlatool::analysis::diff::diff;
use xlatool::analysis::inspect::inspect;
use xlatool::hlo::*;

use crate::{ATTRIBUTES, assert_same, parsed};

fn random_shape(rng: &mut Rng) -> Shape {
    let element_type = *rng.choice(&ElementType::ALL[..32]).unwrap();
    let dimensions: Vec<i64> = (0..rng.usize(..4)).map(|_| rng.i64(0..5)).collect();
    let mut order: Vec<i64> = (0..dimensions.len() as i64).collect();
    rng.shuffle(&mut order);
    Shape::array(element_type, dimensions).with_layout(Some(Layout::new(order)))
}

fn random_literal(rng: &mut Rng) -> Literal {
    if rng.u8(..6) == 0 {
        return Literal::tuple((0..rng.usize(..3)).map(|_| random_literal(rng)).collect());
    }
    let shape = random_shape(rng);
    // Runs of set bits make infinities and NaNs common.
    let bytes = (0..shape.byte_size())
        .map(|_| if rng.u8(..3) == 0 { 0xff } else { rng.u8(..) })
        .collect();
    Literal::array(shape, bytes).unwrap()
}

/// Constants and operations with any bytes in their strings, and names that clash.
fn random_module(rng: &mut Rng) -> Module {
    let mut module = Module::new("random");
    module.header.is_scheduled = rng.bool();
    for _ in 0..rng.usize(1..4) {
        let mut computation = Computation::new("same");
        computation.add(Instruction::parameter(0, random_shape(rng)));
        for _ in 0..rng.usize(..20) {
            let (ids, shape) = (computation.ids(), random_shape(rng));
            let [a, b] = [(); 2].map(|()| *rng.choice(ids).unwrap());
            let string: String = (0..rng.usize(..6))
                .map(|_| {
                    rng.choice("{}\"'\\\n\0 é=,a/*".chars().collect::<Vec<_>>())
                        .unwrap()
                })
                .collect();
            let mut instruction = match (rng.u8(..5), rng.choice(module.ids())) {
                (0, Some(&callee)) => {
                    Instruction::new(Opcode::Call, shape, [a]).with(attr::TO_APPLY, callee)
                }
                (1, _) => Instruction::new(Opcode::Subtract, shape, [a, b])
                    .with(attr::CONTROL_PREDECESSORS, [a]),
                (2, _) => Instruction::new(Opcode::CustomCall, shape, [a, b])
                    .with(attr::CUSTOM_CALL_TARGET, &*string)
                    .with(
                        attr::BACKEND_CONFIG,
                        if rng.bool() {
                            format!("{{{string}}}").into_bytes()
                        } else {
                            vec![rng.u8(..)]
                        },
                    )
                    .with(
                        attr::FRONTEND_ATTRIBUTES,
                        [(string.clone(), string.clone())],
                    ),
                _ => Instruction::constant(random_literal(rng)),
            };
            instruction.set(
                attr::METADATA,
                Metadata {
                    op_name: string.clone(),
                    ..Metadata::default()
                },
            );
            computation.add(
                instruction.named(rng.choice(["", "x", "x.0", "f32", "inf", &string]).unwrap()),
            );
        }
        computation.set_root(*rng.choice(computation.ids()).unwrap());
        module.add(computation);
    }
    module
}

#[test]
fn random_modules_survive_text_and_protos() {
    for seed in 0..300 {
        println!("seed {seed}");
        let module = random_module(&mut Rng::with_seed(seed));
        let printed = text::print(&module);
        assert_same(&module, &parsed(&printed));
        assert_eq!(printed, text::print(&parsed(&printed)));
        let decoded = proto::decode(&proto::encode(&module).unwrap()).unwrap();
        assert_same(&module, &decoded);
        assert!(
            module
                .instructions()
                .map(Instruction::metadata)
                .eq(decoded.instructions().map(Instruction::metadata))
        );
    }
}

#[test]
fn every_value_of_every_narrow_type_prints_bit_for_bit() {
    for &element_type in ElementType::ALL
        .iter()
        .filter(|each| (1..=16).contains(&each.bit_width()))
    {
        let (count, width) = (1_u32 << element_type.bit_width(), element_type.byte_width());
        let bytes = (0..count)
            .flat_map(|bits| bits.to_le_bytes().into_iter().take(width))
            .collect();
        let literal = Literal::array(Shape::array(element_type, [count.into()]), bytes).unwrap();
        let again = text::parse_literal(&format!("{:#} {literal}", literal.shape())).unwrap();
        let changed = (0..count as usize).find(|&index| again.bits(index) != literal.bits(index));
        assert_eq!(changed, None, "{element_type}");
    }
}

#[test]
fn the_float_that_double_rounding_moves_prints_bit_for_bit() {
    let literal = Literal::from_bits(ElementType::F32, 0x15ae_43fd);
    assert_eq!(
        text::parse_literal(&format!("f32[] {literal}")).unwrap(),
        literal
    );
}

#[test]
fn diff_and_fingerprint_agree_and_see_a_rewired_operand() {
    for seed in 0..300 {
        let rng = &mut Rng::with_seed(seed);
        let module = random_module(rng);
        let mut edited = parsed(&text::print_with(&module, &text::PrintOptions::canonical()));
        assert_eq!(
            inspect(&module, 0).fingerprint,
            inspect(&edited, 0).fingerprint,
            "seed {seed}"
        );
        let (entry, parameter) = (edited.entry(), edited.entry().parameters()[0]);
        let users = entry.instructions().filter(|(_, each)| {
            each.operands
                .first()
                .is_some_and(|&first| first != parameter)
        });
        let Some(user) = rng.choice(users.map(|(id, _)| id).collect::<Vec<_>>()) else {
            continue;
        };
        edited.entry_mut()[user].operands[0] = parameter;
        assert!(!diff(&module, &edited).is_empty(), "seed {seed}");
        assert_ne!(
            inspect(&module, 0).fingerprint,
            inspect(&edited, 0).fingerprint,
            "seed {seed}"
        );
    }
}

#[test]
fn damaged_files_give_a_module_or_an_error() {
    let bytes = proto::encode(&parsed(ATTRIBUTES)).unwrap();
    let damage = |whole: &[u8], rng: &mut Rng| {
        let mut damaged = whole.to_vec();
        damaged[rng.usize(..whole.len())] = *rng.choice(whole).unwrap();
        damaged.truncate(if rng.u8(..8) == 0 {
            rng.usize(..whole.len())
        } else {
            whole.len()
        });
        damaged
    };
    let mut refused = 0;
    for seed in 0..200 {
        println!("seed {seed}");
        let rng = &mut Rng::with_seed(seed);
        for outcome in [
            text::parse(&String::from_utf8_lossy(&damage(
                ATTRIBUTES.as_bytes(),
                rng,
            ))),
            proto::decode(&damage(&bytes, rng)),
        ] {
            refused += outcome.map_or(1, |module| usize::from(text::print(&module).is_empty()));
        }
    }
    assert!((100..400).contains(&refused), "{refused}");
}
