//! Shapes of arrays, tuples and computations.
//!
//! Invariant: a [`Shape`] is an immutable, shared handle. Readers intern them, so a
//! clone is cheap and equal shapes usually compare by address.

mod layout;

use std::fmt::{self, Display, Write};
use std::ops::Range;
use std::sync::Arc;

use super::ElementType;
pub use layout::{Layout, inverse_permutation, is_permutation};

/// `==` includes layouts; [`Shape::compatible`] leaves them out.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Shape(Arc<Parts>);

#[derive(Clone, PartialEq, Eq, Hash)]
struct Parts {
    element_type: ElementType,
    dimensions: Vec<i64>,
    /// Empty when every dimension is static.
    dynamic: Vec<bool>,
    layout: Option<Layout>,
    /// A tuple's elements, or the one array in a buffer.
    elements: Vec<Shape>,
    /// For each of a tuple's elements, the leaves in it and in those before it.
    leaf_ends: Box<[usize]>,
    /// Each reader of a wide tuple asks, so it is worked out once.
    is_static: bool,
}

/// The shapes that a computation takes and gives.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Signature {
    pub parameters: Vec<Shape>,
    pub result: Shape,
}

impl Shape {
    /// The size of a dynamic dimension without a bound, written `?`.
    pub const UNBOUNDED: i64 = i64::MIN;

    /// A static array in row-major layout.
    pub fn array(element_type: ElementType, dimensions: impl Into<Vec<i64>>) -> Self {
        let dimensions = dimensions.into();
        let layout = Layout::row_major(dimensions.len());
        Self::new(element_type, dimensions, Vec::new(), Some(layout))
    }

    /// Any array. `dynamic` is empty or has an entry for each dimension.
    pub fn new(
        element_type: ElementType,
        dimensions: Vec<i64>,
        mut dynamic: Vec<bool>,
        layout: Option<Layout>,
    ) -> Self {
        dynamic.resize(dynamic.len().min(dimensions.len()), false);
        dynamic.resize(
            if dynamic.contains(&true) {
                dimensions.len()
            } else {
                0
            },
            false,
        );
        let layout = if element_type.is_array() {
            layout
        } else {
            None
        };
        Self(Arc::new(Parts {
            is_static: dynamic.is_empty(),
            element_type,
            dimensions,
            dynamic,
            layout,
            elements: Vec::new(),
            leaf_ends: Box::default(),
        }))
    }

    pub fn scalar(element_type: ElementType) -> Self {
        Self::array(element_type, [])
    }

    pub fn token() -> Self {
        Self::scalar(ElementType::Token)
    }

    pub fn tuple(elements: impl IntoIterator<Item = Shape>) -> Self {
        Self::container(ElementType::Tuple, elements.into_iter().collect())
    }

    /// How an operation gives any number of results: one as it is, and others in a tuple.
    pub fn one_or_tuple(shapes: impl IntoIterator<Item = Shape>) -> Self {
        let mut shapes: Vec<Shape> = shapes.into_iter().collect();
        if shapes.len() == 1 {
            shapes.remove(0)
        } else {
            Self::tuple(shapes)
        }
    }

    pub fn buffer(array: Shape) -> Self {
        Self::container(ElementType::Buffer, vec![array])
    }

    fn container(element_type: ElementType, elements: Vec<Shape>) -> Self {
        let leaf_ends = elements.iter().scan(0_usize, |end, element| {
            *end = end.saturating_add(element.leaf_count());
            Some(*end)
        });
        Self(Arc::new(Parts {
            element_type,
            dimensions: Vec::new(),
            dynamic: Vec::new(),
            layout: None,
            leaf_ends: leaf_ends.collect(),
            is_static: elements.iter().all(Shape::is_static),
            elements,
        }))
    }

    pub fn element_type(&self) -> ElementType {
        self.0.element_type
    }

    /// Sizes, or bounds of dynamic dimensions. Empty for what is no array.
    pub fn dimensions(&self) -> &[i64] {
        &self.0.dimensions
    }

    /// [`Shape::dimensions`] as a host array has them. None may be unbounded.
    pub fn sizes(&self) -> Vec<usize> {
        self.dimensions()
            .iter()
            .map(|&size| size as usize)
            .collect()
    }

    pub fn rank(&self) -> usize {
        self.0.dimensions.len()
    }

    /// Empty when every dimension is static, else an entry for each.
    pub fn dynamic_dimensions(&self) -> &[bool] {
        &self.0.dynamic
    }

    pub fn is_dynamic_dimension(&self, dimension: usize) -> bool {
        self.0.dynamic.get(dimension) == Some(&true)
    }

    /// `None` for what is no array, and where a proto leaves the choice to the compiler.
    pub fn layout(&self) -> Option<&Layout> {
        self.0.layout.as_ref()
    }

    /// The axes in the order of memory, outermost first. With no layout, that is row-major.
    pub fn major_to_minor(&self) -> Vec<i64> {
        let stated = |layout: &Layout| layout.minor_to_major.iter().rev().copied().collect();
        self.layout()
            .map_or_else(|| (0..self.rank() as i64).collect(), stated)
    }

    pub fn is_tiled(&self) -> bool {
        self.layout().is_some_and(|layout| !layout.tiles.is_empty())
    }

    /// The row-major array that lies in memory as this one does, tiles aside.
    pub fn as_stored(&self) -> Self {
        let sizes = self
            .major_to_minor()
            .into_iter()
            .map(|axis| self.dimensions()[axis as usize]);
        Self::array(self.element_type(), sizes.collect::<Vec<_>>())
    }

    /// Empty for what is no tuple.
    pub fn tuple_elements(&self) -> &[Shape] {
        if self.is_tuple() {
            &self.0.elements
        } else {
            &[]
        }
    }

    /// The array that a buffer shape holds.
    pub fn buffer_array(&self) -> Option<&Shape> {
        if self.is_tuple() {
            return None;
        }
        self.0.elements.first()
    }

    pub fn is_array(&self) -> bool {
        self.element_type().is_array()
    }

    pub fn is_scalar(&self) -> bool {
        self.is_array() && self.rank() == 0
    }

    pub fn is_tuple(&self) -> bool {
        self.element_type() == ElementType::Tuple
    }

    pub fn is_token(&self) -> bool {
        self.element_type() == ElementType::Token
    }

    /// Whether no dimension is dynamic, inside tuples too.
    pub fn is_static(&self) -> bool {
        self.0.is_static
    }

    /// Whether some dimension is `?`, inside tuples too.
    pub fn is_unbounded(&self) -> bool {
        self.dimensions().contains(&Self::UNBOUNDED)
            || self.0.elements.iter().any(Shape::is_unbounded)
    }

    /// The product of the dimensions, saturating. An unbounded one counts as 1.
    pub fn element_count(&self) -> u64 {
        self.dimensions()
            .iter()
            .filter_map(|&size| u64::try_from(size).ok())
            .fold(1, u64::saturating_mul)
    }

    /// The bytes of all arrays in it on the host, saturating.
    pub fn byte_size(&self) -> u64 {
        let own = self
            .element_count()
            .saturating_mul(self.element_type().byte_width() as u64);
        self.0
            .elements
            .iter()
            .map(Shape::byte_size)
            .fold(own, u64::saturating_add)
    }

    /// All that is no tuple, in pre-order.
    pub fn leaves(&self) -> Vec<&Shape> {
        let mut leaves = Vec::new();
        let mut pending = vec![self];
        while let Some(shape) = pending.pop() {
            if shape.is_tuple() {
                pending.extend(shape.0.elements.iter().rev())
            } else {
                leaves.push(shape)
            }
        }
        leaves
    }

    /// How many [`Shape::leaves`] it has.
    pub fn leaf_count(&self) -> usize {
        match self.is_tuple() {
            true => self.0.leaf_ends.last().copied().unwrap_or(0),
            false => 1,
        }
    }

    /// The part at a path of tuple indices.
    pub fn at(&self, index: &[i64]) -> Option<&Shape> {
        index.iter().try_fold(self, |shape, &step| {
            shape.tuple_elements().get(usize::try_from(step).ok()?)
        })
    }

    /// Where the part at a path of tuple indices lies among the [`Shape::leaves`].
    pub fn leaves_at(&self, index: &[i64]) -> Option<Range<usize>> {
        let mut shape = self;
        let mut first = 0;
        for &step in index {
            let step = usize::try_from(step).ok()?;
            let element = shape.tuple_elements().get(step)?;
            first += shape.0.leaf_ends[..step].last().unwrap_or(&0);
            shape = element;
        }
        Some(first..first + shape.leaf_count())
    }

    /// How many leaves come before the part at `index`; 0 if there is no such part.
    pub fn leaves_before(&self, index: &[i64]) -> usize {
        self.leaves_at(index).map_or(0, |leaves| leaves.start)
    }

    /// The same types and sizes, whatever the layouts and whichever dimensions are dynamic.
    pub fn compatible(&self, other: &Shape) -> bool {
        let a = &self.0;
        let b = &other.0;
        Arc::ptr_eq(a, b)
            || (a.element_type == b.element_type
                && a.dimensions == b.dimensions
                && a.elements.len() == b.elements.len()
                && a.elements
                    .iter()
                    .zip(&b.elements)
                    .all(|(a, b)| a.compatible(b)))
    }

    /// A row-major array with these of its dimensions, in this order.
    pub fn with_axes(&self, axes: &[i64]) -> Self {
        let sizes = axes
            .iter()
            .map(|&axis| self.dimensions()[axis as usize])
            .collect();
        let dynamic = axes
            .iter()
            .map(|&axis| self.is_dynamic_dimension(axis as usize))
            .collect();
        Self::new(
            self.element_type(),
            sizes,
            dynamic,
            Some(Layout::row_major(axes.len())),
        )
    }

    /// This array with another element type.
    pub fn with_element_type(&self, element_type: ElementType) -> Self {
        if element_type == self.element_type() || !self.is_array() {
            return self.clone();
        }
        let layout = self.layout().map(|layout| Layout {
            element_size_in_bits: 0,
            ..layout.clone()
        });
        Self::new(
            element_type,
            self.0.dimensions.clone(),
            self.0.dynamic.clone(),
            layout,
        )
    }

    pub fn with_layout(&self, layout: Option<Layout>) -> Self {
        Self(Arc::new(Parts {
            layout: if self.is_array() { layout } else { None },
            ..Parts::clone(&self.0)
        }))
    }

    /// Every array in it in row-major layout.
    pub fn with_default_layout(&self) -> Self {
        self.map_arrays(&mut |array| array.with_layout(Some(Layout::row_major(array.rank()))))
    }

    /// The same tuples around changed arrays.
    pub fn map_arrays(&self, change: &mut impl FnMut(&Shape) -> Shape) -> Self {
        if self.is_array() {
            return change(self);
        }
        Self::container(
            self.element_type(),
            self.0
                .elements
                .iter()
                .map(|shape| shape.map_arrays(change))
                .collect(),
        )
    }

    /// What readers demand of a shape that is no tuple, so that arithmetic on it is safe.
    pub(super) fn check(&self) -> Result<(), String> {
        let is_bad = |(index, &size): (usize, &i64)| {
            size < 0 && !(size == Self::UNBOUNDED && self.is_dynamic_dimension(index))
        };
        let layout_rank = self
            .layout()
            .map_or(self.rank(), |layout| layout.minor_to_major.len());
        // Without the zeros too, so that no product of some of the dimensions overflows.
        let mut sizes = self.dimensions().iter().map(|&size| size.max(1));
        if self.dimensions().iter().enumerate().any(is_bad) {
            Err(format!("{self} has a negative dimension"))
        } else if !self.is_array() && self.rank() > 0 {
            Err(format!("a {} has no dimensions", self.element_type()))
        } else if layout_rank != self.rank() {
            Err(format!(
                "{self} has {} dimensions, but its layout lists {layout_rank}",
                self.rank()
            ))
        } else if sizes
            .try_fold(self.element_type().byte_width() as i64, i64::checked_mul)
            .is_none()
        {
            Err(format!(
                "{self} is too large: its size in bytes overflows 64 bits"
            ))
        } else {
            Ok(())
        }
    }

    /// Whether tuples of tuples have grown past what a reader accepts. Takes a bounded time.
    pub(super) fn is_unreasonable(&self) -> bool {
        const MOST_PARTS: usize = 100_000;
        let mut pending = vec![(self, 1)];
        let mut parts = 0;
        while let Some((shape, depth)) = pending.pop() {
            parts += shape.0.elements.len();
            if depth > super::MOST_NESTING || parts > MOST_PARTS {
                return true;
            }
            pending.extend(shape.0.elements.iter().map(|element| (element, depth + 1)));
        }
        false
    }

    /// The same for a shape and its clones while one of them lives: a cheap key for caches.
    pub fn address(&self) -> usize {
        Arc::as_ptr(&self.0).addr()
    }

    /// Writes it as HLO text does.
    pub(super) fn write(&self, out: &mut impl Write, layouts: bool) -> fmt::Result {
        if matches!(
            self.element_type(),
            ElementType::Tuple | ElementType::Buffer
        ) {
            out.write_str(if self.is_tuple() { "(" } else { "b(" })?;
            write_shapes(out, &self.0.elements, layouts)?;
            return out.write_char(')');
        }
        write!(out, "{}[", self.element_type())?;
        for (index, &size) in self.dimensions().iter().enumerate() {
            let comma = if index > 0 { "," } else { "" };
            match size {
                Self::UNBOUNDED => write!(out, "{comma}?")?,
                _ if self.is_dynamic_dimension(index) => write!(out, "{comma}<={size}")?,
                _ => write!(out, "{comma}{size}")?,
            }
        }
        out.write_char(']')?;
        match self.layout() {
            Some(layout) if layouts && !(layout.minor_to_major.is_empty() && layout.is_plain()) => {
                write!(out, "{layout}")
            }
            _ => Ok(()),
        }
    }
}

/// Marks every fifth shape with its index, as XLA does.
fn write_shapes(out: &mut impl Write, shapes: &[Shape], layouts: bool) -> fmt::Result {
    for (index, shape) in shapes.iter().enumerate() {
        match index {
            0 => {}
            _ if index % 5 == 0 && layouts => write!(out, ", /*index={index}*/")?,
            _ => out.write_str(", ")?,
        }
        shape.write(out, layouts)?;
    }
    Ok(())
}

/// `{}` gives `f32[2,3]`, and `{:#}` adds layouts: `f32[2,3]{1,0}`.
impl Display for Shape {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let layouts = out.alternate();
        self.write(out, layouts)
    }
}

impl fmt::Debug for Shape {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.write(out, true)
    }
}

/// `{:#}` adds layouts.
impl Display for Signature {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let layouts = out.alternate();
        out.write_char('(')?;
        write_shapes(out, &self.parameters, layouts)?;
        out.write_str(if layouts { ")->" } else { ") -> " })?;
        self.result.write(out, layouts)
    }
}

/// Displays items with a separator between them.
pub struct Joined<'a, T>(pub &'a [T], pub &'a str);

impl<T: Display> Display for Joined<'_, T> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, item) in self.0.iter().enumerate() {
            out.write_str(if index > 0 { self.1 } else { "" })?;
            item.fmt(out)?;
        }
        Ok(())
    }
}
