//! Property hooks, which PHP has from 8.4 on.

use test_support::Endpoint;

use super::{EAGER_JIT, running};

#[test]
fn a_property_hook_is_decorated_like_a_method() {
    let declared = "#[Note('c')] class Person {
        public string $name = '' { #[Note('get')] get => ucfirst($this->name); #[Note('set')] set => trim($value); }
        public int $length { get => strlen($this->name); }
        public function rename() { $this->name = ' ann '; }
    }";
    let code = "$person = new Person();
        for ($i = 0; $i < 10; $i++) { Seen::take(); $person->rename(); $seen = \"$person->name $person->length\"; }
        echo $seen, ' ', Seen::take();";
    for jit in ["off", "tracing", "function"] {
        let builder = running(declared, code).ini(EAGER_JIT);
        let server = builder.ini(&format!("opcache.jit={jit}")).start();
        let expected = "Ann 3 c( c( set( set) c) c) c( get( get) c) c( c( get( get) c) c)";
        assert_eq!(server.get("/a.php").text(), expected, "{jit}");
    }
}
