//! A multipart body, and `OxPHP\Http\UploadedFile`.

use std::cell::OnceCell;
use std::ffi::OsStr;
use std::fs::File;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::rc::Rc;

use php_sapi::extension::{Array, Call, Class, Declarations, Key, Result, State, Value};
use php_sapi::input;

use super::owner::Owner;

static UPLOADED_FILE: Class = Class::named(r"OxPHP\Http\UploadedFile");
static INTERFACE: Class = Class::named(r"OxPHP\Http\UploadedFileInterface");

const UPLOAD_ERR_OK: i64 = 0;
/// Enough to tell apart the formats that are ZIP files.
const SNIFFED_BYTES: u64 = 8192;

pub(super) struct Form {
    pub(super) fields: Array,
    uploads: Vec<Rc<Upload>>,
}

struct Upload {
    owner: Owner,
    /// With every index spelled out, as in `photos[0]`.
    field: Vec<u8>,
    name: Vec<u8>,
    client_type: Vec<u8>,
    tmp_path: Vec<u8>,
    size: i64,
    error: i64,
    sniffed_type: OnceCell<&'static str>,
}

/// Every object for one file shares it, and so knows its type after a move.
struct Shared(Rc<Upload>);

impl State for Shared {}

/// The parallel trees of one entry of `$_FILES`, at the same place in each.
type Columns<'a> = [Option<&'a Value>; 5];
const COLUMNS: [&str; 5] = ["error", "name", "type", "tmp_name", "size"];

fn child<'a>(tree: Option<&'a Value>, key: Key) -> Option<&'a Value> {
    tree?.as_array()?.get(key)
}

fn key_text(key: &Value) -> Vec<u8> {
    match key.as_key() {
        Key::Index(index) => index.to_string().into(),
        Key::Name(name) => name.into(),
    }
}

impl Form {
    /// The running request must be `owner`, and multipart.
    pub(super) fn parse(owner: Owner) -> Result<Self> {
        let input::Multipart { fields, files } = input::multipart()?;
        let mut form = Self {
            fields,
            uploads: Vec::new(),
        };
        for (field, entry) in files.iter() {
            let columns = COLUMNS.map(|column| child(Some(entry), column.into()));
            form.collect(owner, key_text(&field), columns);
        }
        Ok(form)
    }

    fn collect(&mut self, owner: Owner, field: Vec<u8>, columns: Columns) {
        let [error, name, client_type, tmp_path, size] = columns;
        let text =
            |value: Option<&Value>| value.and_then(Value::as_bytes).unwrap_or_default().into();
        if let Some(errors) = error.and_then(Value::as_array) {
            for (key, _) in errors.iter() {
                let field = [&field, &b"["[..], &key_text(&key), b"]"].concat();
                self.collect(owner, field, columns.map(|tree| child(tree, key.as_key())));
            }
        } else if let Some(error) = error.and_then(Value::as_int) {
            self.uploads.push(Rc::new(Upload {
                owner,
                field,
                name: text(name),
                client_type: text(client_type),
                tmp_path: text(tmp_path),
                size: size.and_then(Value::as_int).unwrap_or(0),
                error,
                sniffed_type: OnceCell::new(),
            }));
        }
    }

    /// Objects for every file, or for those in `field` and below it.
    pub(super) fn files(&self, field: Option<&[u8]>) -> impl Iterator<Item = Result<Value>> {
        let field = field.map(as_php_names_it);
        (self.uploads.iter())
            .filter(move |upload| {
                let rest = field
                    .as_ref()
                    .map(|field| upload.field.strip_prefix(&field[..]));
                matches!(rest, None | Some(Some([] | [b'[', ..])))
            })
            .map(|upload| UPLOADED_FILE.instance(Shared(upload.clone())))
    }
}

/// `my.files[]` is `my_files` in `$_FILES`.
fn as_php_names_it(field: &[u8]) -> Vec<u8> {
    let mut field = field.strip_suffix(b"[]").unwrap_or(field).to_vec();
    (field.iter_mut().take_while(|byte| **byte != b'['))
        .filter(|byte| matches!(byte, b'.' | b' '))
        .for_each(|byte| *byte = b'_');
    field
}

impl Upload {
    fn sniffed_type(&self) -> &'static str {
        self.sniffed_type.get_or_init(|| {
            let mut start = Vec::new();
            // A failed upload has no file, and so no known type.
            let _ = File::open(OsStr::from_bytes(&self.tmp_path))
                .and_then(|file| file.take(SNIFFED_BYTES).read_to_end(&mut start));
            infer::get(&start).map_or("application/octet-stream", |kind| kind.mime_type())
        })
    }
}

fn upload(call: &Call) -> Result<&Upload> {
    let Shared(upload) = call.state()?;
    upload.owner.check()?;
    Ok(upload)
}

fn move_to(call: &Call) -> Result<bool> {
    let upload = upload(call)?;
    if upload.error != UPLOAD_ERR_OK {
        return Ok(false);
    }
    // Afterwards the file is the script's, and may be anywhere.
    upload.sniffed_type();
    let paths = [
        Value::string(&upload.tmp_path)?,
        call.arg::<&Value>(0).clone(),
    ];
    Ok(Value::string("move_uploaded_file")?.call(&paths)?.as_bool() == Some(true))
}

pub(super) fn declare(api: &Declarations) {
    (api.class(&UPLOADED_FILE).is_final().with_state())
        .method("name(): string", |call| Value::string(&upload(call)?.name))
        .method("clientType(): string", |call| {
            Value::string(&upload(call)?.client_type)
        })
        .method("type(): string", |call| Ok(upload(call)?.sniffed_type()))
        .method("size(): int", |call| Ok(upload(call)?.size))
        .method("tmpPath(): string", |call| {
            Value::string(&upload(call)?.tmp_path)
        })
        .method("error(): int", |call| Ok(upload(call)?.error))
        .method("isValid(): bool", |call| {
            Ok(upload(call)?.error == UPLOAD_ERR_OK)
        })
        .method("moveTo(string $destination): bool", move_to)
        .extract_interface(&INTERFACE)
        .declare();
}
