//! Checks that a document is JSON, and notes its shape and where its values lie.
//!
//! The shape is the document without its content: `{"a":1,"b":{"c":[2]}}` gives `{"a"0"b"{"c"A}}`. Each value outside
//! an array gets two marks, in the order in which the values begin.
//!
//! A *detailed* shape also tells whole numbers from real ones, and lists the different shapes of an array's items:
//! `[1,{"c":2.5},3]` gives `[1{"c"0}]`. Such an array has two more marks, for its first frame and its count. The
//! frame of an item starts with the index of its shape.

use reschema_schema_model::limits::Limits;

use super::JsonKind;
use super::tokens::{JsonError, ScanResult, Tokens};
use crate::format::marks::{ItemFrames, Marks};

pub(super) const NUMBER: u8 = b'0';
pub(super) const WHOLE: u8 = b'1';
pub(super) const STRING: u8 = b's';
pub(super) const BOOLEAN: u8 = b'b';
pub(super) const NULL: u8 = b'n';
const CLOSED_ARRAY: u8 = b'A';

/// Finds the shapes of documents. It keeps its buffers from one document to the next.
pub(crate) struct ShapeScanner {
    is_detailed: bool,
    limits: Limits,
    /// The marks of the frames that are not finished, the outermost first.
    open_marks: Vec<usize>,
    /// For the arrays that are not finished, where each different shape of an item starts.
    item_shapes: Vec<usize>,
}

struct ScanOutput<'a> {
    shape: &'a mut Vec<u8>,
    marks: &'a mut Marks,
}

impl ShapeScanner {
    pub fn new(is_detailed: bool, limits: &Limits) -> Self {
        Self { is_detailed, limits: *limits, open_marks: Vec::new(), item_shapes: Vec::new() }
    }

    /// Appends the shape of `input` to `shape`, and fills `marks`.
    pub fn scan(&mut self, input: &[u8], shape: &mut Vec<u8>, marks: &mut Marks) -> Result<(), String> {
        self.open_marks.clear();
        self.item_shapes.clear();
        marks.begin(0);
        let limits = self.limits;
        Tokens::document(input, &limits, |tokens| {
            self.value(tokens, &mut ScanOutput { shape, marks }, limits.json_depth.value)
        })?;
        let root = marks.add_filled_frame(&self.open_marks);
        marks.enter(root);
        Ok(())
    }

    fn value(&mut self, tokens: &mut Tokens<'_>, output: &mut ScanOutput<'_>, depth_left: usize) -> ScanResult {
        let inner_depth_left = depth_left.checked_sub(1).ok_or(JsonError::TooDeep)?;
        let first = tokens.start_of_value()?;
        let mark = self.open_marks.len();
        self.open_marks.extend([tokens.at, 0]);
        let kind = match first {
            b'{' => self.object(tokens, output, inner_depth_left).map(|()| b'}')?,
            b'[' if self.is_detailed => self.array(tokens, output, inner_depth_left).map(|()| b']')?,
            b'[' => tokens.skip_value(depth_left).map(|()| CLOSED_ARRAY)?,
            _ => match tokens.scalar(first)? {
                JsonKind::Text => STRING,
                JsonKind::Boolean => BOOLEAN,
                JsonKind::Null => NULL,
                JsonKind::Whole if self.is_detailed => WHOLE,
                _ => NUMBER,
            },
        };
        output.shape.push(kind);
        self.open_marks[mark + 1] = tokens.at;
        Ok(())
    }

    fn object(&mut self, tokens: &mut Tokens<'_>, output: &mut ScanOutput<'_>, depth_left: usize) -> ScanResult {
        output.shape.push(b'{');
        let mut members = tokens.open();
        while tokens.has_next(&mut members)? {
            let [start, end] = tokens.key()?;
            output.shape.extend_from_slice(&tokens.input[start..end]);
            self.value(tokens, output, depth_left)?;
        }
        Ok(())
    }

    fn array(&mut self, tokens: &mut Tokens<'_>, output: &mut ScanOutput<'_>, depth_left: usize) -> ScanResult {
        output.shape.push(b'[');
        let first_mark = self.open_marks.len();
        let first_shape = self.item_shapes.len();
        let mut frames = ItemFrames::default();
        let mut items = tokens.open();
        while tokens.has_next(&mut items)? {
            self.item_shapes.push(output.shape.len());
            self.open_marks.push(0);
            self.value(tokens, output, depth_left)?;
            self.open_marks[first_mark] = self.settle_item_shape(first_shape, output.shape)?;
            let frame = output.marks.add_filled_frame(&self.open_marks[first_mark..]);
            output.marks.link(&mut frames, frame);
            self.open_marks.truncate(first_mark);
            if output.marks.bytes() > self.limits.item_bytes.value {
                return Err(JsonError::TooManyItems);
            }
        }
        self.item_shapes.truncate(first_shape);
        self.open_marks.extend([frames.first, frames.count]);
        Ok(())
    }

    /// The index of the last item's shape among the different shapes in its array. If an earlier item has the same
    /// shape, the repetition is removed from `shape`.
    fn settle_item_shape(&mut self, first_shape: usize, shape: &mut Vec<u8>) -> ScanResult<usize> {
        let starts = &self.item_shapes[first_shape..];
        let last = starts.len() - 1;
        match starts.windows(2).position(|range| shape[range[0]..range[1]] == shape[starts[last]..]) {
            Some(known) => {
                shape.truncate(starts[last]);
                self.item_shapes.pop();
                Ok(known)
            }
            None if last < self.limits.json_shapes.value => Ok(last),
            None => Err(JsonError::TooManyShapes),
        }
    }
}
