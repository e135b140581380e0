use std::fmt;

macro_rules! dtypes {
    ($($variant:ident $name:literal $safetensors:literal $size:literal,)*) => {
        /// The type of a tensor's elements. It displays under PyTorch's name, such as `float32`.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum DType {
            $(#[doc = concat!("`", $name, "`")] $variant,)*
        }

        impl DType {
            /// Bytes per element.
            pub fn size(self) -> usize {
                match self { $(Self::$variant => $size,)* }
            }

            /// PyTorch's name for the type.
            pub fn name(self) -> &'static str {
                match self { $(Self::$variant => $name,)* }
            }

            /// The type that PyTorch calls `name`.
            pub fn from_name(name: &str) -> Option<Self> {
                match name { $($name => Some(Self::$variant),)* _ => None }
            }

            /// `None` for the types that safetensors lacks.
            pub(crate) fn safetensors_name(self) -> Option<&'static str> {
                Some(match self { $(Self::$variant => $safetensors,)* }).filter(|name| !name.is_empty())
            }

            pub(crate) fn from_safetensors_name(name: &str) -> Option<Self> {
                [$(Self::$variant),*].into_iter().find(|dtype| dtype.safetensors_name() == Some(name))
            }
        }
    };
}

dtypes! {
    Bool "bool" "BOOL" 1,
    U8 "uint8" "U8" 1,
    U16 "uint16" "U16" 2,
    U32 "uint32" "U32" 4,
    U64 "uint64" "U64" 8,
    I8 "int8" "I8" 1,
    I16 "int16" "I16" 2,
    I32 "int32" "I32" 4,
    I64 "int64" "I64" 8,
    F8E4M3 "float8_e4m3fn" "F8_E4M3" 1,
    F8E4M3Fnuz "float8_e4m3fnuz" "F8_E4M3FNUZ" 1,
    F8E5M2 "float8_e5m2" "F8_E5M2" 1,
    F8E5M2Fnuz "float8_e5m2fnuz" "F8_E5M2FNUZ" 1,
    F8E8M0 "float8_e8m0fnu" "F8_E8M0" 1,
    F16 "float16" "F16" 2,
    BF16 "bfloat16" "BF16" 2,
    F32 "float32" "F32" 4,
    F64 "float64" "F64" 8,
    C32 "complex32" "" 4,
    C64 "complex64" "C64" 8,
    C128 "complex128" "" 16,
}

impl DType {
    /// Whether this is one of the four types that [`Tensor::cast`](crate::Tensor::cast) converts between.
    pub fn is_float(self) -> bool {
        matches!(self, Self::F16 | Self::BF16 | Self::F32 | Self::F64)
    }

    /// The bytes of one real number, the unit that a byte order applies to.
    pub(crate) fn component_size(self) -> usize {
        if matches!(self, Self::C32 | Self::C64 | Self::C128) {
            self.size() / 2
        } else {
            self.size()
        }
    }
}

impl fmt::Display for DType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}
