//! Choices that callers make by name.

/// Defines an enum with one name for each variant, used in arguments, JSON and messages alike. The string after
/// the enum's name is what the argument is called.
#[macro_export]
macro_rules! named {
    ($(#[$meta:meta])* $visibility:vis enum $name:ident ($argument:literal) {
        $($(#[$variant_meta:meta])* $variant:ident = $text:literal,)+
    }) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
        $visibility enum $name {
            $($(#[$variant_meta])* #[serde(rename = $text)] $variant,)+
        }

        #[allow(dead_code, reason = "few enums need both lists")]
        impl $name {
            pub const ALL: &[Self] = &[$(Self::$variant),+];
            pub const NAMES: &[&str] = &[$($text),+];
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.pad(match self { $(Self::$variant => $text,)+ })
            }
        }

        impl std::str::FromStr for $name {
            type Err = $crate::Fault;
            fn from_str(name: &str) -> std::result::Result<Self, $crate::Fault> {
                match name.trim().to_lowercase().as_str() {
                    $($text => Ok(Self::$variant),)+
                    _ => Err($crate::Code::InvalidArgument
                        .because(format!("{} must be one of: {}.", $argument, Self::NAMES.join(", ")))),
                }
            }
        }
    };
}
