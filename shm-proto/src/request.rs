//! A routed request as it lies in a queue slot.

use crate::Violation;
use crate::wire::{Pairs, Reader, put, put_with};

/// A body up to this size travels with its request. The worker fetches a larger one as it reads.
pub const MAX_INLINE_BODY: usize = 32 * 1024;

/// The room for an encoded request, inline body included.
pub const MAX_ENCODED: usize = 160 * 1024;

/// Declares the fixed fields once, for the struct, the encoder and the decoder.
macro_rules! head {
    (
        numbers { $($(#[$number_doc:meta])* $number:ident: $type:ty,)* }
        texts { $($(#[$text_doc:meta])* $text:ident,)* }
    ) => {
        #[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
        pub struct Head<'a> {
            $($(#[$number_doc])* pub $number: $type,)*
            $($(#[$text_doc])* pub $text: &'a [u8],)*
        }

        impl<'a> Head<'a> {
            fn encode(&self, out: &mut Vec<u8>) {
                $(out.extend_from_slice(&self.$number.to_ne_bytes());)*
                $(put(out, self.$text);)*
            }

            fn decode(reader: &mut Reader<'a>) -> Result<Self, Violation> {
                Ok(Self {
                    $($number: <$type>::from_ne_bytes(reader.array()?),)*
                    $($text: reader.field()?,)*
                })
            }
        }
    };
}

head! {
    numbers {
        body_len: u64,
        server_port: u16,
        remote_port: u16,
        /// What the response starts with, if the script stands in for an error. Otherwise 0.
        status: u16,
        /// Why spans are wanted: the flags of [`crate::spans`].
        recording: u8,
    }
    texts {
        id,
        method,
        /// Path and query, as sent.
        target,
        /// The target's, unless a rule has rewritten it.
        query,
        protocol,
        scheme,
        server_name,
        server_addr,
        remote_addr,
        /// The script's URL path.
        script_name,
        /// The script's file, as reached from the document root.
        script_filename,
        /// The same file with every link resolved: the only one that the worker may run.
        script_real_path,
        /// Empty when there is none.
        path_info,
        /// php.ini names and values in turn, each ended by NUL.
        settings,
        /// An encoded [`crate::realtime::SocketRequest`], or empty.
        socket,
    }
}

#[derive(Debug, Clone, Copy, Default)]
pub struct Request<'a> {
    pub head: Head<'a>,
    /// Further `$_SERVER` entries. Those that describe the request win over them.
    pub variables: Pairs<'a>,
    /// Lower-case names, each at most once.
    pub headers: Pairs<'a>,
    /// The whole body, or empty if it is larger than [`MAX_INLINE_BODY`].
    pub inline_body: &'a [u8],
}

impl<'a> Request<'a> {
    /// `put_headers` appends name and value fields.
    pub fn encode(
        head: &Head,
        variables: impl IntoIterator<Item = (&'a [u8], &'a [u8])>,
        put_headers: impl FnOnce(&mut Vec<u8>),
        inline_body: &[u8],
    ) -> Vec<u8> {
        let mut out = Vec::with_capacity(1024 + inline_body.len());
        head.encode(&mut out);
        put_with(&mut out, |out| {
            for (name, value) in variables {
                put(out, name);
                put(out, value);
            }
        });
        put_with(&mut out, put_headers);
        out.extend_from_slice(inline_body);
        out
    }

    pub fn decode(bytes: &'a [u8]) -> Result<Self, Violation> {
        let mut reader = Reader(bytes);
        Ok(Self {
            head: Head::decode(&mut reader)?,
            variables: Pairs::parse(reader.field()?)?,
            headers: Pairs::parse(reader.field()?)?,
            inline_body: reader.0,
        })
    }

    /// As sent, without the query.
    pub fn path(&self) -> &'a [u8] {
        let mut parts = self.head.target.split(|&byte| byte == b'?');
        parts.next().unwrap_or_default()
    }
}
