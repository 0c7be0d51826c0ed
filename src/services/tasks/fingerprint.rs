//! A hash of a type's schema, which is computed at compile time.
//!
//! That of `postcard-schema` visits each element of an array, which is too much work for the compiler
//! when the array is long. Like that one, this leaves out the names of types.

use postcard_schema::schema::{DataModelType, DataModelVariant, NamedType, NamedValue};

use crate::fingerprint::Fingerprint;

/// An array of up to so many elements agrees with a tuple of them.
const LONGEST_TUPLE: usize = 16;

impl Fingerprint {
    pub(super) const fn schema(self, schema: &NamedType) -> Self {
        use DataModelType as Type;
        let kind = match *schema.ty {
            Type::Tuple(all)
                if all.len() > LONGEST_TUPLE && matches!(schema.name.as_bytes(), b"[T; N]") =>
            {
                return self.text("array").number(all.len()).schema(all[0]);
            }
            Type::Tuple(all) => return self.text("tuple").elements(all),
            Type::TupleStruct(all) => return self.text("tuple struct").elements(all),
            Type::Option(inner) => return self.text("option").schema(inner),
            Type::NewtypeStruct(inner) => return self.text("newtype").schema(inner),
            Type::Seq(inner) => return self.text("sequence").schema(inner),
            Type::Map { key, val } => return self.text("map").schema(key).schema(val),
            Type::Struct(all) => return self.text("struct").fields(all),
            Type::Enum(mut variants) => {
                let mut hash = self.text("enum").number(variants.len());
                while let [variant, rest @ ..] = variants {
                    (hash, variants) = (hash.text(variant.name).variant(variant.ty), rest);
                }
                return hash;
            }
            Type::Bool => "bool",
            Type::I8 => "i8",
            Type::I16 => "i16",
            Type::I32 => "i32",
            Type::I64 => "i64",
            Type::I128 => "i128",
            Type::Isize => "isize",
            Type::U8 => "u8",
            Type::U16 => "u16",
            Type::U32 => "u32",
            Type::U64 => "u64",
            Type::U128 => "u128",
            Type::Usize => "usize",
            Type::F32 => "f32",
            Type::F64 => "f64",
            Type::Char => "char",
            Type::String => "string",
            Type::ByteArray => "bytes",
            Type::Unit => "unit",
            Type::UnitStruct => "unit struct",
            Type::Schema => "schema",
        };
        self.text(kind)
    }

    const fn variant(self, variant: &DataModelVariant) -> Self {
        match *variant {
            DataModelVariant::UnitVariant => self.text("unit"),
            DataModelVariant::NewtypeVariant(inner) => self.text("newtype").schema(inner),
            DataModelVariant::TupleVariant(all) => self.text("tuple").elements(all),
            DataModelVariant::StructVariant(all) => self.text("struct").fields(all),
        }
    }

    const fn elements(self, mut elements: &[&NamedType]) -> Self {
        let mut hash = self.number(elements.len());
        while let [element, rest @ ..] = elements {
            (hash, elements) = (hash.schema(element), rest);
        }
        hash
    }

    const fn fields(self, mut fields: &[&NamedValue]) -> Self {
        let mut hash = self.number(fields.len());
        while let [field, rest @ ..] = fields {
            (hash, fields) = (hash.text(field.name).schema(field.ty), rest);
        }
        hash
    }
}

#[cfg(test)]
mod tests {
    use postcard_schema::Schema;

    use super::*;

    fn of<T: Schema>() -> Fingerprint {
        Fingerprint::EMPTY.schema(T::SCHEMA)
    }

    #[test]
    fn types_of_different_shapes_have_different_fingerprints() {
        let all = [
            of::<[u8; 32]>(),
            of::<[i8; 32]>(),
            of::<[u8; 33]>(),
            of::<[[u8; 16]; 2]>(),
            of::<[[u8; 2]; 16]>(),
            of::<((u8,), u8)>(),
            of::<((u8, u8),)>(),
            of::<(u8, u16)>(),
            of::<(u16, u8)>(),
            of::<Option<u8>>(),
            of::<Result<u8, u16>>(),
            of::<Result<u16, u8>>(),
            of::<core::ops::Range<u8>>(),
            of::<core::ops::Range<i8>>(),
        ];
        for (index, one) in all.iter().enumerate() {
            assert!(!all[..index].contains(one), "type {index}");
        }
        assert_eq!(of::<[u8; 2]>(), of::<(u8, u8)>());
    }
}
