//! The values of attributes that name no instruction and no computation.

use super::cursor::{Cursor, error, quoted};
use crate::hlo::quoting::dictionary_length;
use crate::hlo::*;
use crate::support::error::Result;

impl Cursor<'_> {
    pub fn value(&mut self, kind: Kind) -> Result<Value> {
        const LONGEST_CACHED: usize = 2000;
        let start = self.start();
        let rest = self.rest();
        let near = &rest[..rest.len().min(LONGEST_CACHED)];
        let length = match kind {
            // A wrong guess at the end only misses the cache.
            Kind::Metadata => memchr::memchr(b'}', near).map(|close| close + 1),
            Kind::Sharding | Kind::Frontend => dictionary_length(near),
            _ => None,
        };
        let Some(length) = length else {
            return self.new_value(kind);
        };
        let key = (kind, &rest[..length]);
        if let Some(value) = self.values.get(&key) {
            self.at += length;
            return Ok(value.clone());
        }
        let value = self.new_value(kind)?;
        if self.at == start + length {
            self.values.insert(key, value.clone());
        }
        Ok(value)
    }

    fn new_value(&mut self, kind: Kind) -> Result<Value> {
        macro_rules! choice {
            ($type:ident) => {
                self.choice($type::NAMES, $type::from_name)?.into()
            };
        }
        Ok(match kind {
            Kind::Bool => self.boolean()?.into(),
            Kind::Int => self.integer()?.into(),
            Kind::Float => Real::from(self.real()? as f32).into(),
            Kind::Text => self.string()?.into(),
            Kind::Bytes => self.dictionary_or_string()?.into(),
            Kind::Bools => self.booleans()?.into(),
            Kind::Ints => self.integers(b"{}")?.into(),
            Kind::IntLists => self.list(b"{}", |cursor| cursor.integers(b"{}"))?.into(),
            Kind::Pairs => self.list(b"{}", Self::pair)?.into(),
            Kind::Shape => self.shape()?.into(),
            Kind::Constraints => LayoutConstraints(self.list(b"{}", Self::shape)?).into(),
            Kind::Literal => self.shaped_literal()?.into(),
            Kind::Window => self.window()?.into(),
            // A scalar's padding is empty, and the next instruction follows.
            Kind::Padding if !matches!(self.peek(), b'-' | b'0'..=b'9') => {
                Vec::<PaddingDimension>::new().into()
            }
            Kind::Padding => self.joined(b'x', Self::padding_dimension)?.into(),
            Kind::Slice => self.list(b"{}", Self::slice_dimension)?.into(),
            Kind::Aliases => self.list(b"{}", Self::operand_alias)?.into(),
            Kind::Precisions => self
                .list(b"{}", |cursor| {
                    cursor.choice(Precision::NAMES, Precision::from_name)
                })?
                .into(),
            Kind::Direction => choice!(Direction),
            Kind::ComparisonType => choice!(ComparisonType),
            Kind::FusionKind => choice!(FusionKind),
            Kind::ShuffleMode => choice!(ShuffleMode),
            Kind::FftType => choice!(FftType),
            Kind::Distribution => choice!(Distribution),
            Kind::RngAlgorithm => choice!(RngAlgorithm),
            Kind::Transpose => choice!(Transpose),
            Kind::PaddingType => choice!(PaddingType),
            Kind::ConvolutionKind => choice!(ConvolutionKind),
            Kind::CallSchedule => choice!(CallSchedule),
            Kind::ApiVersion => choice!(ApiVersion),
            Kind::DotAlgorithm => {
                self.eat_symbol("alg_");
                choice!(DotAlgorithm)
            }
            Kind::DimLabels => self.dim_labels()?.into(),
            Kind::ReplicaGroups => self.replica_groups()?.into(),
            Kind::Accuracy => self.result_accuracy()?.into(),
            Kind::Domain => self.domain()?.into(),
            Kind::Sparsity => self.sides(Self::sparsity)?.into(),
            Kind::BlockScaling => self.sides(Self::block_scaling)?.into(),
            Kind::Sharding => self.sharding()?.into(),
            Kind::Frontend => self.frontend_attributes()?.into(),
            Kind::Metadata => self.metadata()?.into(),
            Kind::Statistics => self.statistics()?.into(),
            Kind::Origin => self.origin()?.into(),
            Kind::Computation
            | Kind::Computations
            | Kind::Instructions
            | Kind::Unknown
            | Kind::Opaque => {
                return Err(self.expected("a value"));
            }
        })
    }

    pub fn dictionary_or_string(&mut self) -> Result<Vec<u8>> {
        if self.peek() == b'{' {
            Ok(self.dictionary()?.into())
        } else {
            Ok(self.bytes()?.into_owned())
        }
    }

    /// A list, or one value alone.
    pub fn booleans(&mut self) -> Result<Vec<bool>> {
        if self.peek() == b'{' {
            self.list(b"{}", Self::boolean)
        } else {
            Ok(vec![self.boolean()?])
        }
    }

    fn pair(&mut self) -> Result<(i64, i64)> {
        let start = self.start();
        match self.integers(b"{}")?[..] {
            [source, target] => Ok((source, target)),
            _ => Err(error("syntax", start..self.at, "expected {source,target}")),
        }
    }

    fn padding_dimension(&mut self) -> Result<PaddingDimension> {
        let start = self.start();
        match self.joined(b'_', Self::integer)?[..] {
            [low, high] => Ok(PaddingDimension {
                low,
                high,
                interior: 0,
            }),
            [low, high, interior] => Ok(PaddingDimension {
                low,
                high,
                interior,
            }),
            _ => Err(error(
                "syntax",
                start..self.at,
                "expected low_high or low_high_interior",
            )),
        }
    }

    fn slice_dimension(&mut self) -> Result<SliceDimension> {
        self.expect(b'[')?;
        let start = self.integer()?;
        self.expect(b':')?;
        let limit = self.integer()?;
        let stride = if self.eat(b':') { self.integer()? } else { 1 };
        self.expect(b']')?;
        Ok(SliceDimension {
            start,
            limit,
            stride,
        })
    }

    /// `(0, {1}`, which the caller closes.
    pub fn indexed_operand(&mut self) -> Result<(i64, Vec<i64>)> {
        self.expect(b'(')?;
        let number = self.integer()?;
        self.expect(b',')?;
        Ok((number, self.integers(b"{}")?))
    }

    fn operand_alias(&mut self) -> Result<OperandAlias> {
        let output_index = self.integers(b"{}")?;
        self.expect(b':')?;
        let (operand, operand_index) = self.indexed_operand()?;
        self.expect(b')')?;
        Ok(OperandAlias {
            output_index,
            operand,
            operand_index,
        })
    }

    fn window(&mut self) -> Result<Vec<WindowDimension>> {
        const KEYS: &[&str] = &[
            "size",
            "stride",
            "pad",
            "lhs_dilate",
            "rhs_dilate",
            "rhs_reversal",
        ];
        let start = self.start();
        let mut window = Vec::new();
        let mut has_size = false;
        self.fields(|cursor, key| {
            if !KEYS.contains(&key) {
                return Err(cursor.unknown_key(key, KEYS));
            }
            let start = cursor.start();
            let values = cursor.joined(b'x', |cursor| cursor.joined(b'_', Self::integer))?;
            if window.is_empty() {
                window = vec![WindowDimension::of_size(1); values.len()];
            }
            if values.len() != window.len() {
                let message = format!(
                    "the window has {} dimensions, but `{key}` has {}",
                    window.len(),
                    values.len()
                );
                return Err(error("syntax", start..cursor.at, message));
            }
            has_size |= key == "size";
            for (dimension, value) in window.iter_mut().zip(values) {
                match (key, &value[..]) {
                    ("size", &[size]) => dimension.size = size,
                    ("stride", &[stride]) => dimension.stride = stride,
                    ("lhs_dilate", &[dilation]) => dimension.base_dilation = dilation,
                    ("rhs_dilate", &[dilation]) => dimension.window_dilation = dilation,
                    ("rhs_reversal", &[reversed]) => dimension.reversed = reversed == 1,
                    ("pad", &[low, high]) => {
                        (dimension.padding_low, dimension.padding_high) = (low, high)
                    }
                    ("pad", _) => {
                        return Err(error(
                            "syntax",
                            start..cursor.at,
                            "expected low_high for each dimension",
                        ));
                    }
                    _ => {
                        return Err(error(
                            "syntax",
                            start..cursor.at,
                            "expected one integer for each dimension",
                        ));
                    }
                }
            }
            Ok(())
        })?;
        if !has_size && !window.is_empty() {
            return Err(error("syntax", start..self.at, "the window needs a `size`"));
        }
        Ok(window)
    }

    fn dim_labels(&mut self) -> Result<DimLabels> {
        let start = self.start();
        let text = self.take_while(|byte| byte.is_ascii_alphanumeric() || b"?_->".contains(&byte));
        dim_labels(text).ok_or_else(|| {
            error(
                "syntax",
                start..self.at,
                format!("{} are not dimension labels", quoted(text)),
            )
            .with_help(
                "write them like b01f_01io->b01f: each part has its two letters once, and the \
                 same digits from 0 up",
            )
        })
    }

    fn result_accuracy(&mut self) -> Result<ResultAccuracy> {
        let mut accuracy = ResultAccuracy::Default;
        self.fields(|cursor, key| {
            accuracy = match key {
                "mode" => cursor.choice(&["default", "highest"], |word| {
                    match &*word.to_ascii_lowercase() {
                        "default" => Some(ResultAccuracy::Default),
                        "highest" => Some(ResultAccuracy::Highest),
                        _ => None,
                    }
                })?,
                "tolerance" => {
                    let [atol, rtol, ulps] = cursor.record(["atol", "rtol", "ulps"], Self::real)?;
                    ResultAccuracy::Tolerance {
                        atol: Real(atol),
                        rtol: Real(rtol),
                        ulps: ulps as i64,
                    }
                }
                _ => return Err(cursor.unknown_key(key, &["mode", "tolerance"])),
            };
            Ok(())
        })?;
        Ok(accuracy)
    }

    /// Fields that all have one type, and are zero when left out.
    pub fn record<T: Default, const N: usize>(
        &mut self,
        keys: [&str; N],
        read: impl Fn(&mut Self) -> Result<T>,
    ) -> Result<[T; N]> {
        let mut values = std::array::from_fn(|_| T::default());
        self.fields(|cursor, key| {
            let index = keys
                .iter()
                .position(|each| *each == key)
                .ok_or_else(|| cursor.unknown_key(key, &keys))?;
            values[index] = read(cursor)?;
            Ok(())
        })?;
        Ok(values)
    }

    fn domain(&mut self) -> Result<Domain> {
        let start = self.start();
        let mut kind = String::new();
        let mut entry = None;
        let mut exit = None;
        self.fields(|cursor, key| {
            match key {
                "kind" => kind = cursor.string()?,
                "entry" => entry = Some(cursor.sharding()?),
                "exit" => exit = Some(cursor.sharding()?),
                _ => return Err(cursor.unknown_key(key, &["kind", "entry", "exit"])),
            }
            Ok(())
        })?;
        match (&*kind, entry, exit) {
            ("sharding", Some(entry), Some(exit)) => Ok(Domain { entry, exit }),
            _ => Err(error(
                "syntax",
                start..self.at,
                "a domain has kind=\"sharding\", an entry and an exit",
            )),
        }
    }

    fn sides<T>(&mut self, side: impl Fn(&mut Self) -> Result<T>) -> Result<Sides<T>> {
        let [lhs, rhs] = self.record(["lhs", "rhs"], |cursor| side(cursor).map(Some))?;
        Ok(Sides { lhs, rhs })
    }

    fn sparsity(&mut self) -> Result<Sparsity> {
        let keys = ["sparsity", "dimension", "stride", "idx"];
        let [ratio, dimension, stride, index] =
            self.record(keys, |cursor| cursor.joined(b'x', Self::integer))?;
        let at = |values: &[i64], index: usize| values.get(index).copied().unwrap_or(0);
        Ok(Sparsity {
            non_zero: at(&ratio, 0),
            block_size: at(&ratio, 1),
            dimension: at(&dimension, 0),
            stride: at(&stride, 0),
            index_operand: at(&index, 0),
        })
    }

    fn block_scaling(&mut self) -> Result<BlockScaling> {
        let keys = ["scale_idx", "zero_idx", "strides", "steps", "block_sizes"];
        let [scale, zero, strides, steps, block_sizes] =
            self.record(keys, |cursor| cursor.joined(b'x', Self::integer))?;
        Ok(BlockScaling {
            scale_operand: scale.first().copied().unwrap_or(0),
            zero_operand: zero.first().copied(),
            strides,
            steps,
            block_sizes,
        })
    }

    pub fn frontend_attributes(&mut self) -> Result<FrontendAttributes> {
        let pairs = self.list(b"{}", |cursor| {
            let key = if cursor.peek() == b'"' {
                cursor.string()?
            } else {
                cursor.name("an attribute's name")?.to_owned()
            };
            cursor.expect(b'=')?;
            Ok((
                key,
                if cursor.peek() == b'{' {
                    cursor.dictionary()?.to_owned()
                } else {
                    cursor.string()?
                },
            ))
        })?;
        Ok(pairs.into_iter().collect())
    }
}

fn dim_labels(text: &str) -> Option<DimLabels> {
    /// The places of the two letters, and of the digits in their order.
    fn part(labels: &str, [first, second]: [char; 2]) -> Option<(i64, i64, Vec<i64>)> {
        let place = |label: char| labels.find(label).map(|place| place as i64);
        let digits = labels
            .chars()
            .filter(|&label| label != '?')
            .count()
            .checked_sub(2)?;
        let spatial = (0..digits)
            .map(|digit| place(char::from_digit(digit as u32, 10)?))
            .collect::<Option<_>>()?;
        Some((place(first)?, place(second)?, spatial))
    }
    let (operands, output) = text.split_once("->")?;
    let (input, kernel) = operands.split_once('_')?;
    let (input_batch, input_feature, input_spatial) = part(input, ['b', 'f'])?;
    let (kernel_input_feature, kernel_output_feature, kernel_spatial) = part(kernel, ['i', 'o'])?;
    let (output_batch, output_feature, output_spatial) = part(output, ['b', 'f'])?;
    (input_spatial.len() == kernel_spatial.len() && input_spatial.len() == output_spatial.len())
        .then_some(DimLabels {
            input_batch,
            input_feature,
            input_spatial,
            kernel_input_feature,
            kernel_output_feature,
            kernel_spatial,
            output_batch,
            output_feature,
            output_spatial,
        })
}
