//! The conversion, for plain values and collections, and the macros that build on them.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, SystemTime};

use bytes::Bytes;
use prost::Message;

use crate::rules::session::listing::Cursor;
use crate::types::error::{Error, Result};
use crate::types::event::Seq;
use crate::types::json::Json;
use crate::types::lease::Epoch;
use crate::types::session::Incarnation;

/// A value that crosses the wire as a `W`.
pub(crate) trait Wire<W>: Sized {
    fn to_wire(&self) -> W;
    fn from_wire(wire: W) -> Result<Self>;
}

/// Reads a field, and names it if it is invalid.
pub(crate) fn field<T: Wire<W>, W>(name: &str, wire: W) -> Result<T> {
    T::from_wire(wire).map_err(|error| match error {
        Error::Invalid { reason } => Error::invalid(format!("{name}: {reason}")),
        error => error,
    })
}

/// The message, with its unset fields as in `defaults`.
pub(crate) fn with_defaults<M: Message>(message: &M, mut defaults: M) -> Result<M> {
    defaults.merge(&*message.encode_to_vec()).map_err(Error::invalid)?;
    Ok(defaults)
}

/// Protobuf lets any field be absent. This makes that an error where the crate needs a value.
macro_rules! required {
    ($type:ty = $wire:ty) => {
        impl Wire<Option<$wire>> for $type {
            fn to_wire(&self) -> Option<$wire> {
                Some(self.to_wire())
            }

            fn from_wire(wire: Option<$wire>) -> $crate::types::error::Result<Self> {
                Self::from_wire(
                    wire.ok_or_else(|| $crate::types::error::Error::invalid("it is missing"))?,
                )
            }
        }
    };
}

/// A field of a message, which has the crate's name for it unless it is given another.
macro_rules! wire_field {
    ($message:ident . $field:ident) => {
        wire_field!($message.$field as $field)
    };
    ($message:ident . $field:ident as $name:ident) => {
        $message.$name
    };
}

/// Copies the crate's fields, which are in scope by their names, into a new message.
macro_rules! fill {
    ($wire:ty { $($field:ident $(as $name:ident)?),* }) => {{
        #[allow(unused_mut, reason = "some messages have no fields")]
        let mut wire = <$wire>::default();
        $(wire_field!(wire.$field $(as $name)?) = $field.to_wire();)*
        wire
    }};
}

/// Reads one field of a message.
macro_rules! take {
    ($wire:ident . $field:ident) => {
        take!($wire.$field as $field)
    };
    ($wire:ident . $field:ident as $name:ident) => {
        $crate::wire::field(stringify!($name), $wire.$name)?
    };
}

/// A struct as a message. Fields that only the message has are left to the caller.
macro_rules! message {
    ($type:ty = $wire:ty { $($field:ident $(as $name:ident)?),* $(,)? }) => {
        impl Wire<$wire> for $type {
            fn to_wire(&self) -> $wire {
                let Self { $($field),* } = self;
                fill!($wire { $($field $(as $name)?),* })
            }

            fn from_wire(_wire: $wire) -> $crate::types::error::Result<Self> {
                Ok(Self { $($field: take!(_wire.$field $(as $name)?)),* })
            }
        }
        required!($type = $wire);
    };
}

/// An enum as a `oneof` of messages, which are named as its variants are.
macro_rules! variants {
    ($type:ty = $module:ident :: $oneof:ident {
        $($variant:ident { $($field:ident $(as $name:ident)?),* }),* $(,)?
    }) => {
        impl Wire<$module::$oneof> for $type {
            fn to_wire(&self) -> $module::$oneof {
                match self {$(
                    Self::$variant { $($field),* } => {
                        $module::$oneof::$variant(fill!($module::$variant { $($field $(as $name)?),* }))
                    }
                )*}
            }

            fn from_wire(wire: $module::$oneof) -> $crate::types::error::Result<Self> {
                Ok(match wire {$(
                    $module::$oneof::$variant(_wire) => {
                        Self::$variant { $($field: take!(_wire.$field $(as $name)?)),* }
                    }
                )*})
            }
        }
        required!($type = $module::$oneof);
    };
}

/// An enum whose variants each hold one value, as a message with the `oneof` called `kind`.
macro_rules! choice {
    ($type:ty = $wire:ty, $module:ident { $($variant:ident),* }) => {
        impl Wire<$wire> for $type {
            fn to_wire(&self) -> $wire {
                let kind = Some(match self {
                    $(Self::$variant(value) => $module::Kind::$variant(value.to_wire()),)*
                });
                type Message = $wire;
                Message { kind }
            }

            fn from_wire(wire: $wire) -> $crate::types::error::Result<Self> {
                match wire.kind {
                    $(Some($module::Kind::$variant(value)) => Wire::from_wire(value).map(Self::$variant),)*
                    None => Err($crate::types::error::Error::invalid("it is empty")),
                }
            }
        }
        required!($type = $wire);
    };
}

/// An enum without fields, as one with the same variants.
macro_rules! enumeration {
    ($type:ty = $wire:ty { $($variant:ident),* $(,)? }) => {
        impl Wire<i32> for $type {
            fn to_wire(&self) -> i32 {
                match self {
                    $(Self::$variant => <$wire>::$variant.into(),)*
                }
            }

            fn from_wire(wire: i32) -> $crate::types::error::Result<Self> {
                match <$wire>::try_from(wire) {
                    $(Ok(<$wire>::$variant) => Ok(Self::$variant),)*
                    _ => Err($crate::types::error::Error::invalid(format!("this build knows no value {wire}"))),
                }
            }
        }
    };
}

/// A value as a single field, given the way there and the way back.
macro_rules! scalar {
    ($type:ty = $wire:ty, $to:expr, $from:expr) => {
        impl Wire<$wire> for $type {
            fn to_wire(&self) -> $wire {
                let to: fn(&Self) -> $wire = $to;
                to(self)
            }

            fn from_wire(wire: $wire) -> $crate::types::error::Result<Self> {
                let from: fn($wire) -> $crate::types::error::Result<Self> = $from;
                from(wire)
            }
        }
    };
}

/// A value as the only field of a message.
macro_rules! only_field {
    ($type:ty = $wire:ty { $field:ident }) => {
        scalar!($type = $wire, |$field| fill!($wire { $field }), |wire| Ok(take!(wire.$field)));
    };
}

scalar!(() = (), |()| (), Ok);
scalar!(bool = bool, Clone::clone, Ok);
required!(bool = bool);
scalar!(u32 = u32, Clone::clone, Ok);
scalar!(u64 = u64, Clone::clone, Ok);
scalar!(f32 = f32, Clone::clone, Ok);
scalar!(f64 = f64, Clone::clone, Ok);
scalar!(String = String, Clone::clone, Ok);
scalar!(Bytes = Bytes, Clone::clone, Ok);
scalar!(usize = u64, |size| *size as u64, |size| Ok(size.try_into().unwrap_or(usize::MAX)));
required!(usize = u64);

scalar!(Seq = u64, |seq| seq.0, |seq| Ok(Seq(seq)));
required!(Seq = u64);
scalar!(Epoch = u64, |epoch| epoch.0, |epoch| Ok(Epoch(epoch)));
scalar!(Incarnation = u64, |incarnation| incarnation.0, |number| Ok(Incarnation(number)));
scalar!(Json = String, |json| json.as_str().to_owned(), |text| Json::parse(&text));
scalar!(Cursor = String, Cursor::to_string, |text| text.parse());

scalar!(SystemTime = prost_types::Timestamp, |time| (*time).into(), |time| {
    time.try_into().map_err(Error::invalid)
});
required!(SystemTime = prost_types::Timestamp);

scalar!(
    Duration = prost_types::Duration,
    // The store cuts a span down to far less than this in any case.
    |span| (*span).try_into().unwrap_or(prost_types::Duration { seconds: i64::MAX, nanos: 0 }),
    |span| match (u64::try_from(span.seconds), u32::try_from(span.nanos)) {
        (Ok(seconds), Ok(nanos)) => Ok(Duration::new(seconds, nanos)),
        _ => Err(Error::invalid("it is negative")),
    }
);

impl<T: Wire<W>, W> Wire<Option<W>> for Option<T> {
    fn to_wire(&self) -> Option<W> {
        self.as_ref().map(T::to_wire)
    }

    fn from_wire(wire: Option<W>) -> Result<Self> {
        wire.map(T::from_wire).transpose()
    }
}

impl<T: Wire<W>, W> Wire<Vec<W>> for Vec<T> {
    fn to_wire(&self) -> Vec<W> {
        self.iter().map(T::to_wire).collect()
    }

    fn from_wire(wire: Vec<W>) -> Result<Self> {
        wire.into_iter().map(T::from_wire).collect()
    }
}

impl<T: Wire<W>, W> Wire<BTreeMap<String, W>> for BTreeMap<String, T> {
    fn to_wire(&self) -> BTreeMap<String, W> {
        self.iter().map(|(key, value)| (key.clone(), value.to_wire())).collect()
    }

    fn from_wire(wire: BTreeMap<String, W>) -> Result<Self> {
        wire.into_iter().map(|(key, value)| Ok((key, T::from_wire(value)?))).collect()
    }
}

scalar!(BTreeSet<String> = Vec<String>, |names| names.iter().cloned().collect(), |names| {
    Ok(names.into_iter().collect())
});
