<?php
// Prints each check that fails.

use Acme\{Box, Openable, Token};
use function Acme\others;

/** An exception counts as "Class: message". */
function check(Closure $run, mixed $expected): void
{
    try {
        $actual = $run();
    } catch (Throwable $error) {
        $actual = $error::class . ': ' . $error->getMessage();
    }
    if ($actual !== $expected) {
        echo 'line ', (new ReflectionFunction($run))->getStartLine(), ': ', var_export($actual, true), "\n";
    }
}

class Crate extends Box
{
    public $neighbour;

    protected function label(): string
    {
        return 'crate';
    }

    public static function secret(): Closure
    {
        return closure_of([new self(), 'label']);
    }
}

// Arguments.
check(fn () => scalars(1), [1, -1, 'x', null]);
check(fn () => scalars('1', '2.5', 3, 1), [1, 2.5, '3', true]);
check(fn () => scalars(s: "a\0\xff", i: 1), [1, -1.0, "a\0\xff", null]);
check(fn () => scalars(...)(2), [2, -1, 'x', null]);
check(fn () => @scalars(null, null, null), [0, 0.0, '', null]);
check(fn () => error_get_last()['message'], 'scalars(): Passing null to parameter #3 ($s) of type string is deprecated');
check(fn () => eval('declare(strict_types=1); return scalars(1, 2);'), [1, 2.0, 'x', null]);
check(fn () => eval('declare(strict_types=1); scalars("1");'), 'TypeError: scalars(): Argument #1 ($i) must be of type int, string given');
check(fn () => scalars(), 'ArgumentCountError: scalars() expects at least 1 argument, 0 given');
check(fn () => take_drops(1), 'ArgumentCountError: take_drops() expects exactly 0 arguments, 1 given');
check(fn () => others('1', null, [], '2', 3), ['1', null, [], 2, 3]);
check(fn () => others(1, null, new ArrayObject())[2]::class, 'ArrayObject');
check(fn () => others([]), 'TypeError: Acme\others(): Argument #1 ($key) must be of type string|int, array given');
check(fn () => others(1, new Crate()), 'TypeError: Acme\others(): Argument #2 ($token) must be of type ?Acme\Token, Crate given');
check(fn () => others(1, null, [], 'x'), 'TypeError: Acme\others(): Argument #4 must be of type int, string given');
check(fn () => others(1, extra: 2), 'ArgumentCountError: ' . (PHP_VERSION_ID < 80600
    ? 'Acme\others() does not accept unknown named parameters'
    : 'Internal function Acme\others() does not accept named variadic arguments'));
check(fn () => attempt('nope'), 'TypeError: attempt(): Argument #1 ($fn) must be a valid callback, function "nope" not found or invalid function name');
check(fn () => flipped(['a' => '-', 5 => '7', "\xff" => '']), ['-' => 'a', 7 => 5, '' => "\xff"]);

// Reflection.
$describe = fn ($method) => preg_replace('/\s+/', ' ', (string) new ReflectionMethod(Box::class, $method));
check(fn () => str_contains($describe('__construct'), '<optional> mixed $content = self::SIZE'), true);
check(fn () => str_contains($describe('blank'), 'final static public method blank'), true);
check(fn () => str_contains($describe('blank'), 'Return [ static ]'), true);
check(fn () => str_contains($describe('label'), 'abstract protected method label'), true);
check(fn () => str_contains($describe('open'), 'Return [ string|false ]'), true);
check(fn () => (new ReflectionFunction('Acme\others'))->getNumberOfRequiredParameters(), 1);
check(fn () => (new ReflectionFunction('Acme\others'))->isVariadic(), true);
check(fn () => get_class_methods(Openable::class), ['swap', 'open']);

// Objects.
check(fn () => [(new Crate())->swap(1), Box::SIZE, (new Crate())->open()], [10, 10, 'crate']);
check(fn () => Crate::secret()(), 'crate');
check(fn () => new Box(), 'Error: Cannot instantiate abstract class Acme\Box');
check(fn () => Crate::blank(), 'Error: Cannot instantiate abstract class Acme\Box');
check(fn () => (new class extends Crate { function __construct() {} })->swap(1), "Error: The object's constructor has not run");
check(fn () => (new Crate())->__construct(), 'Error: Cannot call constructor twice');
check(fn () => clone new Crate(), "Acme\\BrokenException: one\0only");
check(fn () => new Token(), 'Error: Cannot directly construct Acme\Token');
check(fn () => clone Token::make(), 'Error: Trying to clone an uncloneable object of class Acme\Token');
check(fn () => serialize(new Crate()), "Exception: Serialization of 'Crate' is not allowed");
check(fn () => Token::make()->x = 1, 'Error: Cannot create dynamic property Acme\Token::$x');
check(fn () => Token::make() == Token::make(), false);
check(function () {
    [$one, $other] = [new Crate(), new Crate()];
    $one->swap([$other]);
    $other->neighbour = $one;
    $weak = WeakReference::create($one);
    unset($one, $other);
    gc_collect_cycles();
    return $weak->get();
}, null);

// Calls back into PHP, also from fibers that overlap.
check(fn () => attempt('str_repeat', 'ab', 2), 'abab');
check(fn () => attempt(fn () => raise(new LogicException('caught')))->getMessage(), 'caught');
check(function () {
    $fibers = array_map(fn ($n) => new Fiber(fn () => attempt(fn () => Fiber::suspend() . $n)), [1, 2, 3]);
    array_map(fn ($fiber) => $fiber->start(), $fibers);
    $fibers[0]->resume('a');
    $fibers[1]->resume('b');
    return [$fibers[0]->getReturn(), $fibers[1]->getReturn()];
}, ['a1', 'b2']);
check(function () {
    $before = memory_get_usage();
    for ($i = 0; $i < 1000; $i++) {
        (new Crate(["a$i"]))->swap(flipped(["k$i" => "v$i"]));
        attempt(fn () => clone new Crate(scalars(1, 2, $i)));
    }
    return memory_get_usage() - $before < 8000;
}, true);

// A closure is found again by its stamp, and gets its captures back.
check(function () {
    [$a, $b] = [1, [2]];
    $pair = [fn () => $a, fn ($c) => [$b, $c, isset($missing)]];
    return [carried($pair[0])(), carried($pair[1])(3), attempt(fn () => carried(strlen(...)))::class];
}, [1, [[2], 3, false], 'Acme\BrokenException']);

// Two fatal errors inside a body: in its own allocation, and in the PHP code that it calls.
gc_collect_cycles();
take_drops();
echo 'checked';
register_shutdown_function(function () {
    echo str_contains(error_get_last()['message'], 'Allowed memory size') ? '; survived' : '; no error';
    attempt(fn () => eval('function check() {}'));
    echo '; went on';
});
exhaust();
echo '; went on';
