//! Metadata, origins, statistics and the tables of stack frames.

use super::cursor::Cursor;
use crate::hlo::{
    DebugLog, FileLocation, LogMode, Metadata, Origin, OriginalArray, Real, StackFrame,
    StackFrames, Statistics, UnknownAttribute,
};
use crate::support::error::Result;

impl Cursor<'_> {
    /// A string for people to read, in which a stray byte does no harm.
    fn label(&mut self) -> Result<String> {
        let start = self.start();
        let rest = self.rest();
        // Without escapes it is a piece of the text, which is UTF-8 already.
        if let Some(inside) = rest.strip_prefix(b"\"")
            && let Some(length) =
                memchr::memchr2(b'"', b'\\', inside).filter(|&end| inside[end] == b'"')
        {
            self.at += length + 2;
            return Ok(self.text[start + 1..self.at - 1].to_owned());
        }
        Ok(String::from_utf8_lossy(&self.bytes()?).into_owned())
    }

    pub fn unknown_attribute(&mut self, name: &str) -> Result<UnknownAttribute> {
        Ok(UnknownAttribute {
            name: name.to_owned(),
            value: self.raw_value()?.to_owned(),
        })
    }

    pub fn metadata(&mut self) -> Result<Metadata> {
        let mut metadata = Metadata::default();
        self.fields(|cursor, key| {
            match key {
                "op_type" => metadata.op_type = cursor.label()?,
                "op_name" => metadata.op_name = cursor.label()?,
                "source_file" => metadata.source_file = cursor.label()?,
                "source_line" => metadata.source_line = cursor.small_integer()?,
                "source_end_line" => metadata.source_end_line = cursor.small_integer()?,
                "source_column" => metadata.source_column = cursor.small_integer()?,
                "source_end_column" => metadata.source_end_column = cursor.small_integer()?,
                "stack_frame_id" => metadata.stack_frame_id = cursor.small_integer()?,
                "profile_type" => metadata.profile_types = cursor.integers(b"{}")?,
                "deduplicated_name" => metadata.deduplicated_name = cursor.label()?,
                "scheduling_name" => metadata.scheduling_name = cursor.label()?,
                "metadata_payload" => metadata.payload = Some(cursor.bytes()?.into_owned()),
                _ => metadata.unknown.push(cursor.unknown_attribute(key)?),
            }
            Ok(())
        })?;
        Ok(metadata)
    }

    pub fn statistics(&mut self) -> Result<Statistics> {
        let mut statistics = Statistics::default();
        self.fields(|cursor, key| {
            match key {
                "visualizing_index" => statistics.shown = cursor.integer()?,
                _ => statistics
                    .values
                    .push((key.to_owned(), Real(cursor.real()?))),
            }
            Ok(())
        })?;
        Ok(statistics)
    }

    /// `{"name" {0,1}}`
    pub fn original_array(&mut self) -> Result<OriginalArray> {
        self.expect(b'{')?;
        let instruction = if self.peek() == b'"' {
            self.label()?
        } else {
            String::new()
        };
        let index = if self.peek() == b'{' {
            self.integers(b"{}")?
        } else {
            Vec::new()
        };
        self.expect(b'}')?;
        Ok(OriginalArray { instruction, index })
    }

    pub fn origin(&mut self) -> Result<Origin> {
        let mut origin = Origin::default();
        self.list(b"{}", |cursor| {
            if !cursor.eat(b'[') {
                return cursor.origin_tree(&mut Vec::new(), &mut origin);
            }
            if cursor.eat_word("synthetic_call") {
                origin.is_synthetic_call = true;
            } else {
                origin.call_hierarchy = Some(cursor.label()?);
            }
            cursor.expect(b']')
        })?;
        Ok(origin)
    }

    fn origin_tree(&mut self, index: &mut Vec<i64>, origin: &mut Origin) -> Result<()> {
        if self.peek() != b'(' {
            origin.leaves.push((index.clone(), self.original_array()?));
            return Ok(());
        }
        let mut next = 0;
        let mut element = |cursor: &mut Self| {
            index.push(next);
            next += 1;
            cursor.origin_tree(index, origin)?;
            index.pop();
            Ok(())
        };
        self.nested(|cursor| cursor.list(b"()", &mut element))
            .map(drop)
    }

    /// `{"name"}:({log_mode=default,callback_id=1})`
    pub fn debug_logs(&mut self) -> Result<(OriginalArray, Vec<DebugLog>)> {
        let array = self.original_array()?;
        self.expect(b':')?;
        Ok((
            array,
            if self.peek() == b'(' {
                self.list(b"()", Self::debug_log)?
            } else {
                vec![self.debug_log()?]
            },
        ))
    }

    fn debug_log(&mut self) -> Result<DebugLog> {
        let mut log = DebugLog {
            mode: LogMode::None,
            callback_id: 0,
            op_id: 0,
            partitioned: false,
        };
        self.fields(|cursor, key| {
            match key {
                "log_mode" => log.mode = cursor.choice(LogMode::NAMES, LogMode::from_name)?,
                "callback_id" => log.callback_id = cursor.integer()?,
                "op_id" => log.op_id = cursor.integer()?,
                "partitioned" => log.partitioned = cursor.boolean()?,
                _ => {
                    return Err(cursor
                        .unknown_key(key, &["log_mode", "callback_id", "op_id", "partitioned"]));
                }
            }
            Ok(())
        })?;
        Ok(log)
    }

    pub fn stack_frames(&mut self) -> Result<StackFrames> {
        let location = |cursor: &mut Self| {
            let keys = [
                "file_name_id",
                "function_name_id",
                "line",
                "end_line",
                "column",
                "end_column",
            ];
            let [
                file_name_id,
                function_name_id,
                line,
                end_line,
                column,
                end_column,
            ] = cursor.record(keys, Self::small_integer)?;
            Ok(FileLocation {
                file_name_id,
                function_name_id,
                line,
                end_line,
                column,
                end_column,
            })
        };
        let frame = |cursor: &mut Self| {
            let [location_id, parent] =
                cursor.record(["file_location_id", "parent_frame_id"], Self::small_integer)?;
            // Text counts parents from 2, so that 1 means none.
            Ok(StackFrame {
                location_id,
                parent_id: parent.wrapping_sub(1),
            })
        };
        Ok(StackFrames {
            file_names: self.table("FileNames", Self::label)?,
            function_names: self.table("FunctionNames", Self::label)?,
            locations: self.table("FileLocations", location)?,
            frames: self.table("StackFrames", frame)?,
        })
    }

    /// Numbered rows under a title. Empty when the title is not next.
    fn table<T>(&mut self, title: &str, row: impl Fn(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let mut rows = Vec::new();
        if self.eat_word(title) {
            while self.peek().is_ascii_digit() {
                self.integer()?;
                rows.push(row(self)?);
            }
        }
        Ok(rows)
    }
}
