//! What the messages look like at run time, for the text format and for finding unknown fields.

pub struct Schema {
    /// Within the package `xla`, such as `OpMetadata.ProfileInfo`.
    pub name: &'static str,
    pub fields: &'static [Field],
    /// Numbers that XLA once used and now ignores.
    pub retired: &'static [u32],
}

pub struct Field {
    pub number: u32,
    name: &'static str,
    pub of_type: FieldType,
    pub is_repeated: bool,
    /// The IR has no place for it, and it does not change what a program computes.
    pub is_opaque: bool,
}

#[derive(Clone, Copy)]
pub enum FieldType {
    Bool,
    Int32,
    Int64,
    Uint32,
    Uint64,
    Float,
    Double,
    String,
    Bytes,
    Enum(&'static [(&'static str, i32)]),
    /// XLA's `PrimitiveType`, whose names are those of [`ElementType`](crate::hlo::ElementType) in
    /// capitals.
    ElementType,
    Message(fn() -> &'static Schema),
    /// A message that its owner holds as bytes, to decode one at a time.
    Deferred(fn() -> &'static Schema),
}

pub trait Described {
    fn schema() -> &'static Schema;
}

/// Gives a field's [`FieldType`] from its Rust type.
pub(super) trait Typed {
    const TYPE: FieldType;
    const IS_REPEATED: bool = false;
}

macro_rules! scalars {
    ($($type:ty: $variant:ident,)*) => {$(
        impl Typed for $type {
            const TYPE: FieldType = FieldType::$variant;
        }
    )*};
}

scalars! {
    bool: Bool, i32: Int32, i64: Int64, u32: Uint32, u64: Uint64, f32: Float, f64: Double,
    String: String, Vec<u8>: Bytes, prost::bytes::Bytes: Bytes,
}

impl<T: Typed> Typed for Vec<T> {
    const TYPE: FieldType = T::TYPE;
    const IS_REPEATED: bool = true;
}

impl<T: Typed> Typed for Option<T> {
    const TYPE: FieldType = T::TYPE;
}

impl<T: Typed> Typed for Box<T> {
    const TYPE: FieldType = T::TYPE;
}

impl Field {
    pub(super) const fn new<T: Typed>(
        number: u32,
        name: &'static str,
        of_type: &[FieldType],
        is_opaque: bool,
    ) -> Self {
        let of_type = if let [given] = of_type {
            *given
        } else {
            T::TYPE
        };
        Self {
            number,
            name,
            of_type,
            is_repeated: T::IS_REPEATED,
            is_opaque,
        }
    }

    pub fn name(&self) -> &'static str {
        self.name.trim_start_matches("r#")
    }
}

impl FieldType {
    pub fn schema(self) -> Option<&'static Schema> {
        if let Self::Message(schema) | Self::Deferred(schema) = self {
            Some(schema())
        } else {
            None
        }
    }
}

impl Schema {
    pub fn field(&self, number: u32) -> Option<&'static Field> {
        self.fields.iter().find(|field| field.number == number)
    }
}

/// Declares prost messages together with their [`Schema`]s.
///
/// A field is `NUMBER name: RustType [prost's words] = Type;`, with the last part only where the
/// Rust type does not tell. Maps are lists of entries and a oneof's members are optional fields:
/// the bytes are the same.
macro_rules! messages {
    ($($name:ident $($full_name:literal)? {
        $($number:literal $field:ident: $type:ty [$($prost:tt)*] $(= $of_type:expr)?;)*
        $(opaque { $($opaque_number:literal $opaque:ident: $opaque_type:ty $(= $opaque_of_type:expr)?;)* })?
        $(retired [$($retired:literal)*])?
    })*) => {$(
        #[derive(Clone, prost::Message)]
        pub struct $name {
            $(#[prost($($prost)*, tag = $number)] pub $field: $type,)*
        }

        impl Described for $name {
            fn schema() -> &'static Schema {
                static SCHEMA: Schema = Schema {
                    name: [$($full_name,)? stringify!($name)][0],
                    fields: &[
                        $(Field::new::<$type>($number, stringify!($field), &[$($of_type)?], false),)*
                        $($(Field::new::<$opaque_type>($opaque_number, stringify!($opaque), &[$($opaque_of_type)?], true),)*)?
                    ],
                    retired: &[$($($retired),*)?],
                };
                &SCHEMA
            }
        }

        impl Typed for $name {
            const TYPE: FieldType = FieldType::Message(Self::schema);
        }
    )*};
}

pub(super) use messages;
