//! The two kinds of digest. Both are written as hexadecimal text for people, and as bytes in the
//! cache.

use std::fmt;
use std::io::BufWriter;
use std::str::FromStr;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use sha2::Digest as _;

macro_rules! digest_type {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name(pub [u8; 32]);

        impl $name {
            fn with_hex<T>(&self, use_it: impl FnOnce(&str) -> T) -> T {
                use_it(faster_hex::hex_encode(&self.0, &mut [0; 64]).expect("each byte has two digits"))
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.with_hex(|hex| f.pad(hex))
            }
        }

        impl fmt::Debug for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                write!(f, "{self:.12}")
            }
        }

        impl FromStr for $name {
            type Err = faster_hex::Error;

            fn from_str(text: &str) -> Result<Self, Self::Err> {
                faster_hex::hex_decode_array(text.as_bytes()).map(Self)
            }
        }

        impl Serialize for $name {
            fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
                if to.is_human_readable() { self.with_hex(|hex| to.serialize_str(hex)) } else { to.serialize_bytes(&self.0) }
            }
        }

        impl<'de> Deserialize<'de> for $name {
            fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
                if from.is_human_readable() {
                    String::deserialize(from)?.parse().map_err(|_| de::Error::custom("expected 64 hexadecimal digits"))
                } else {
                    serde_bytes::deserialize(from).map(Self)
                }
            }
        }
    };
}

digest_type! {
    /// A BLAKE3 digest, which the cache uses because it is quick.
    Digest
}

digest_type! {
    /// A SHA-256 digest, which the file formats use because other tools can check it.
    Sha256
}

impl Digest {
    pub fn of(bytes: &[u8]) -> Self {
        Self(blake3::hash(bytes).into())
    }

    /// Returns the digest of a value's serialised form.
    pub fn of_value(value: &(impl Serialize + ?Sized)) -> Self {
        let mut hasher = blake3::Hasher::new();
        // Fields are written with their names, so that a skipped one cannot make two values look
        // alike.
        rmp_serde::encode::write_named(&mut BufWriter::new(&mut hasher), value)
            .expect("plain data serialises");
        Self(hasher.finalize().into())
    }
}

impl Sha256 {
    pub fn of(bytes: &[u8]) -> Self {
        Self(sha2::Sha256::digest(bytes).into())
    }
}
