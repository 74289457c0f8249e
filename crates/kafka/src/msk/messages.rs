//! The encoding of Kafka's requests and replies, in their versions without tagged fields. The crate `kafka-protocol`
//! allocates the lengths that a reply claims, and only six short messages are needed.

/// A request's body.
#[derive(Default)]
pub(super) struct Request(pub Vec<u8>);

/// What is left of a reply. Each getter gives `None` if it is cut short.
pub(super) struct Reply<'a>(pub &'a [u8]);

impl Request {
    pub fn int8(&mut self, value: i8) -> &mut Self {
        self.raw(&value.to_be_bytes())
    }

    pub fn int16(&mut self, value: i16) -> &mut Self {
        self.raw(&value.to_be_bytes())
    }

    pub fn int32(&mut self, value: i32) -> &mut Self {
        self.raw(&value.to_be_bytes())
    }

    /// Names and settings come from Kafka, or have been checked, so they are short enough.
    pub fn string(&mut self, text: &str) -> &mut Self {
        self.int16(text.len() as i16).raw(text.as_bytes())
    }

    pub fn bytes(&mut self, bytes: &[u8]) -> &mut Self {
        self.int32(bytes.len() as i32).raw(bytes)
    }

    pub fn array<T>(&mut self, items: impl ExactSizeIterator<Item = T>, write: impl Fn(&mut Self, T)) -> &mut Self {
        self.int32(items.len() as i32);
        items.for_each(|item| write(self, item));
        self
    }

    pub fn null_array(&mut self) -> &mut Self {
        self.int32(-1)
    }

    pub fn raw(&mut self, bytes: &[u8]) -> &mut Self {
        self.0.extend_from_slice(bytes);
        self
    }
}

impl<'a> Reply<'a> {
    pub fn take(&mut self, count: usize) -> Option<&'a [u8]> {
        self.0.split_off(..count)
    }

    pub fn int16(&mut self) -> Option<i16> {
        self.take(2)?.try_into().ok().map(i16::from_be_bytes)
    }

    pub fn int32(&mut self) -> Option<i32> {
        self.take(4)?.try_into().ok().map(i32::from_be_bytes)
    }

    pub fn string(&mut self) -> Option<String> {
        self.nullable_string()?
    }

    pub fn nullable_string(&mut self) -> Option<Option<String>> {
        let Ok(length) = usize::try_from(self.int16()?) else { return Some(None) };
        Some(Some(String::from_utf8_lossy(self.take(length)?).into_owned()))
    }

    pub fn array<T>(&mut self, read: impl Fn(&mut Self) -> Option<T>) -> Option<Vec<T>> {
        (0..self.int32()?).map(|_| read(self)).collect()
    }
}
