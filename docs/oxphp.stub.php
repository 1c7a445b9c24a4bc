<?php

/**
 * What oxphp adds to PHP, for editors and static analysers. Never include this file: the server
 * declares all of it.
 */

declare(strict_types=1);

namespace {
    /**
     * A new view of the running request.
     *
     * @throws OxPHP\Http\Exception\NoActiveRequestException
     */
    function oxphp_http_request(): OxPHP\Http\Request {}

    /** The value of SUPERGLOBALS_ENABLED. */
    function oxphp_superglobals_enabled(): bool {}

    /** The response's X-Request-ID. */
    function oxphp_request_id(): string {}

    /** This worker's place in the pool, from 0. */
    function oxphp_worker_id(): int {}

    /**
     * @return array{version: string, worker_id: int, request_time: float, worker_mode: bool,
     *     runtime_hooks: list<string>, snapshot: bool}
     */
    function oxphp_server_info(): array {}

    /** Completes the response and lets the script go on. False the second time. */
    function oxphp_finish_request(): bool {}

    /** The same as oxphp_finish_request(). */
    function fastcgi_finish_request(): bool {}

    /** The same as oxphp_finish_request(). */
    function frankenphp_finish_request(): bool {}

    /**
     * With 103, sends the headers so far as early hints and returns 1. With a final status, sets it,
     * closes the headers and returns 0.
     *
     * @throws \ValueError If the status is not between 100 and 999
     */
    function headers_send(int $status = 200): int {}

    /** Whether output has been flushed, or its type is text/event-stream. */
    function oxphp_is_streaming(): bool {}

    /** Sends the headers and every output buffer. False once the response is complete. */
    function oxphp_stream_flush(): bool {}

    /**
     * Makes an attribute class a decorator. False if there is no such class, or it does not
     * implement OxPHP\Decorator\AttributeInterface.
     */
    function oxphp_register_decorator(string $class): bool {}

    /** Whether worker mode is on. */
    function oxphp_is_worker(): bool {}

    /**
     * Runs the handler for each request, and returns true when the process should end. Outside
     * worker mode it logs a warning and returns false.
     *
     * @param callable(): mixed $handler
     */
    function oxphp_worker(callable $handler): bool {}

    /**
     * Serves one request, or returns false when the process should end. Exists only in worker mode.
     *
     * @param callable(): mixed $handler
     */
    function frankenphp_handle_request(callable $handler): bool {}

    /** In worker mode, other requests run meanwhile. */
    function oxphp_sleep(float $seconds): void {}

    /** In worker mode, other requests run meanwhile. */
    function oxphp_usleep(int $microseconds): void {}

    /**
     * Removes this site's pages with any of the tags from the page cache, or all without a tag.
     * Once it returns, no request gets one of them.
     *
     * @throws RuntimeException if the server does not answer
     */
    function oxphp_cache_purge(string ...$tags): void {}

    /**
     * Accepts this request's WebSocket and returns its id. The socket opens when the script ends.
     *
     * @param list<string> $topics
     * @param string $context comes back with each event
     * @param ?string $protocol one of the subprotocols that the client has offered
     * @throws LogicException if the request is no upgrade, or its response has begun
     */
    function oxphp_websocket_accept(array $topics = [], string $context = '', ?string $protocol = null): string {}

    /** The message or the close for which this script runs, or null in any other request. */
    function oxphp_websocket_event(): ?OxPHP\WebSocket\Event {}

    /**
     * Has the response go on as an event stream when the script ends, and returns its id.
     *
     * @param list<string> $topics
     * @throws LogicException outside an ordinary request, or if its response has begun
     */
    function oxphp_event_stream(array $topics): string {}

    /**
     * Sends a message to the subscribers of a topic, or to the connection with this id.
     *
     * @throws ValueError if it is too large, or is neither UTF-8 nor binary
     * @throws RuntimeException on the command line, if the site's server cannot be found
     */
    function oxphp_publish(string $topic, string $data, bool $binary = false): void {}

    /** This and the next two do nothing if the connection has closed. */
    function oxphp_subscribe(string $connection, string ...$topics): void {}

    function oxphp_unsubscribe(string $connection, string ...$topics): void {}

    /** Closes a WebSocket or an event stream, after the messages that wait for it. */
    function oxphp_disconnect(string $connection, int $code = 1000, string $reason = ''): void {}

    /**
     * Runs the closure in an async process, and returns a promise id.
     *
     * @throws OxPHP\Async\AsyncException
     */
    function oxphp_async(Closure $closure, mixed ...$args): int {}

    /**
     * The task's result. A timeout, in seconds, cancels the task.
     *
     * @throws OxPHP\Async\AsyncException
     */
    function oxphp_async_await(int $promise_id, float $timeout = 0.0): mixed {}

    /**
     * @param int[] $promise_ids
     * @return array<int, mixed> The results by promise id, in input order.
     * @throws OxPHP\Async\AsyncException
     */
    function oxphp_async_await_all(array $promise_ids, float $timeout = 0.0): array {}

    /**
     * @param int[] $promise_ids
     * @return array{id: int, value: mixed} The first task to end.
     * @throws OxPHP\Async\AsyncException
     */
    function oxphp_async_await_race(array $promise_ids, float $timeout = 0.0): array {}

    /**
     * @param int[] $promise_ids
     * @return array{id: int, value: mixed} The first task to succeed.
     * @throws OxPHP\Async\AsyncException
     */
    function oxphp_async_await_any(array $promise_ids, float $timeout = 0.0): array {}

    /** @return array<string, string> */
    function getallheaders(): array {}

    /** @return array<string, string> */
    function apache_request_headers(): array {}

    /** @return array<string, string> The same as getallheaders(). */
    function frankenphp_request_headers(): array {}

    /** @return array<string, string> The response's headers so far. Of a repeated name, the last. */
    function apache_response_headers(): array {}

    /** @return array<string, string> The same as apache_response_headers(). */
    function frankenphp_response_headers(): array {}

    /**
     * Runs `$callback($span_id)` in a new span, and returns its result. The id is 0 while APM is off.
     *
     * @param array<string, scalar|null>|null $attributes
     */
    function oxphp_apm_trace(string $name, callable $callback, ?array $attributes = null): mixed {}

    /**
     * Opens a child of the innermost open span. Returns its id, or 0 while APM is off.
     *
     * @param array<string, scalar|null>|null $attributes
     */
    function oxphp_apm_start(string $name, ?array $attributes = null): int {}

    function oxphp_apm_end(int $span_id): void {}

    /** Here and below, a null `$span_id` means the innermost open span, or else the request's. */
    function oxphp_apm_attribute(string $key, mixed $value, ?int $span_id = null): void {}

    /** @param array<string, scalar|null>|null $attributes */
    function oxphp_apm_event(string $name, ?array $attributes = null, ?int $span_id = null): void {}

    /** Sets the status Error. A Throwable or a string also becomes an `exception` event. */
    function oxphp_apm_error(mixed $exception, ?int $span_id = null): void {}

    /** `$code` is 0 for Unset, 1 for Ok or 2 for Error. Only Error keeps a description. */
    function oxphp_apm_status(int $code, ?string $description = null, ?int $span_id = null): void {}

    /** 32 hex digits, or `''` while APM is off. */
    function oxphp_apm_trace_id(): string {}

    /** The innermost open span's 16 hex digits, or `''` if none is open. */
    function oxphp_apm_span_id(): string {}

    /** The `traceparent` value for a call to another service, or `''` while APM is off. */
    function oxphp_apm_header(): string {}
}

namespace OxPHP\Http {
    interface RequestInterface
    {
        /** In upper case. */
        public function method(): string;

        /** Ignores case. */
        public function isMethod(string $method): bool;

        /** As sent, without the query. */
        public function path(): string;

        /** Scheme, host, port unless it is the default, path and query. */
        public function fullUri(): string;

        /** @return 'http'|'https' */
        public function scheme(): string;

        public function isSecure(): bool;

        /** Without the port. Empty if the request names no host. */
        public function host(): string;

        public function port(): int;

        /** As sent, without the question mark. */
        public function queryString(): ?string;

        /** Such as HTTP/1.1 or HTTP/2. */
        public function httpProtocol(): string;

        /** Such as 1.1 or 2. */
        public function httpProtocolVersion(): string;

        /** Every query parameter, or one. Brackets nest as in $_GET. */
        public function query(?string $key = null, mixed $default = null): mixed;

        /** A form or JSON body, or one of its fields. */
        public function payload(?string $key = null, mixed $default = null): mixed;

        /** The name ignores case. Repeated lines are joined. */
        public function header(string $name, ?string $default = null): ?string;

        public function hasHeader(string $name): bool;

        /** @return array<string, string> by lower-case name */
        public function headers(): array;

        public function cookie(string $name, ?string $default = null): ?string;

        /** @return array<array-key, string> */
        public function cookies(): array;

        /** What php://input holds. */
        public function body(): string;

        public function contentType(): ?string;

        /** The first file of a field. */
        public function file(string $name): ?UploadedFileInterface;

        /** @return list<UploadedFileInterface> every file, or those of one field */
        public function files(?string $name = null): array;

        /** The client's address, as in REMOTE_ADDR. */
        public function ip(): string;

        /** @return ($asFloat is true ? float : int) Unix time */
        public function startTime(bool $asFloat = false): int|float;

        /** One store per request, which ends with it. */
        public function attributes(): AttributesInterface;

        /** Null before session_start(). */
        public function session(): ?SessionInterface;
    }

    interface AttributesInterface
    {
        public function get(string $key, mixed $default = null): mixed;

        public function set(string $key, mixed $value): void;

        /** True also for a null value. */
        public function has(string $key): bool;

        public function remove(string $key): void;

        /** @return array<array-key, mixed> */
        public function all(): array;
    }

    /** A live, read-only view of $_SESSION. */
    interface SessionInterface
    {
        public function id(): string;

        public function name(): string;

        public function get(string $key, mixed $default = null): mixed;

        /** True also for a null value. */
        public function has(string $key): bool;

        /** @return array<array-key, mixed> */
        public function all(): array;
    }

    interface UploadedFileInterface
    {
        /** The file name that the client claims. */
        public function name(): string;

        /** The media type that the client claims. */
        public function clientType(): string;

        /** The media type by the file's first bytes, or application/octet-stream. */
        public function type(): string;

        /** In bytes. */
        public function size(): int;

        public function tmpPath(): string;

        /** One of the UPLOAD_ERR_ constants. */
        public function error(): int;

        /** Whether the error is UPLOAD_ERR_OK. */
        public function isValid(): bool;

        /** False for an invalid upload or a failed move. */
        public function moveTo(string $destination): bool;
    }

    final class Request implements RequestInterface
    {
        public function method(): string {}
        public function isMethod(string $method): bool {}
        public function path(): string {}
        public function fullUri(): string {}
        public function scheme(): string {}
        public function isSecure(): bool {}
        public function host(): string {}
        public function port(): int {}
        public function queryString(): ?string {}
        public function httpProtocol(): string {}
        public function httpProtocolVersion(): string {}
        public function query(?string $key = null, mixed $default = null): mixed {}
        public function payload(?string $key = null, mixed $default = null): mixed {}
        public function header(string $name, ?string $default = null): ?string {}
        public function hasHeader(string $name): bool {}
        public function headers(): array {}
        public function cookie(string $name, ?string $default = null): ?string {}
        public function cookies(): array {}
        public function body(): string {}
        public function contentType(): ?string {}
        public function file(string $name): ?UploadedFileInterface {}
        public function files(?string $name = null): array {}
        public function ip(): string {}
        public function startTime(bool $asFloat = false): int|float {}
        public function attributes(): AttributesInterface {}
        public function session(): ?SessionInterface {}
    }

    final class Attributes implements AttributesInterface
    {
        public function get(string $key, mixed $default = null): mixed {}
        public function set(string $key, mixed $value): void {}
        public function has(string $key): bool {}
        public function remove(string $key): void {}
        public function all(): array {}
    }

    final class Session implements SessionInterface
    {
        public function id(): string {}
        public function name(): string {}
        public function get(string $key, mixed $default = null): mixed {}
        public function has(string $key): bool {}
        public function all(): array {}
    }

    final class UploadedFile implements UploadedFileInterface
    {
        public function name(): string {}
        public function clientType(): string {}
        public function type(): string {}
        public function size(): int {}
        public function tmpPath(): string {}
        public function error(): int {}
        public function isValid(): bool {}
        public function moveTo(string $destination): bool {}
    }
}

namespace OxPHP\Http\Exception {
    /** No request is running, or not the one that the object belongs to. */
    class NoActiveRequestException extends \RuntimeException {}

    /** The caller is an async task. */
    class AsyncContextException extends NoActiveRequestException {}

    /** The caller is in worker mode, outside the handler. */
    class WorkerIdleException extends NoActiveRequestException {}
}

namespace OxPHP\Server {
    /** This process. Every value is read when it is asked for. */
    final class Worker
    {
        public static function current(): self {}

        public static function isWorkerMode(): bool {}

        /** The same as oxphp_worker_id(). */
        public function id(): int {}

        /** When this process started, in Unix time. */
        public function startTime(): float {}

        /** The requests that this process has taken, the running one included. */
        public function requestCount(): int {}

        /** The same as memory_get_usage(). */
        public function memoryUsage(): int {}

        /** The resident size of this process, in bytes. */
        public function rss(): int {}

        /** WORKER_MAX_MEMORY_MIB in bytes. 0 means no limit. */
        public function maxMemoryBytes(): int {}

        /** Has this process replaced once its requests have ended. Only in worker mode. */
        public function scheduleExit(): void {}

        public function isExitScheduled(): bool {}

        /** @return 'scheduled'|'max_memory'|'error'|null */
        public function exitReason(): ?string {}

        /**
         * The same loop as oxphp_worker().
         *
         * @param callable(): mixed $h
         * @throws Exception\InvalidServeContextException outside worker mode
         */
        public function serve(callable $h): void {}

        /** @throws \Error always */
        public function __clone(): void {}
    }

    /** Listeners for the events AppInitialized, workerStart and workerStop. */
    final class ServerEventHook
    {
        /**
         * @param callable(Worker, int): mixed $callback
         * @throws \LogicException if the event has passed
         */
        public static function addEvent(string $event, callable $callback): void {}

        /** @param array<string, callable(Worker, int): mixed> $events */
        public static function addEvents(array $events): void {}
    }
}

namespace OxPHP\Server\Exception {
    /** Worker mode is off. */
    class InvalidServeContextException extends \RuntimeException {}
}

namespace OxPHP {
    /** The same as Coroutine::create(). */
    function go(callable $fn, mixed ...$args): int {}

    final class Coroutine
    {
        /** Starts a child of the caller, runs it up to its first wait, and returns its id. */
        public static function create(callable $fn, mixed ...$args): int {}

        /** Lets other coroutines run meanwhile. */
        public static function sleep(float $seconds): bool {}

        /** -1 outside a coroutine. */
        public static function id(): int {}

        /** The same as id(). */
        public static function getCid(): int {}

        public static function isCoroutine(): bool {}

        /** The parent's id: -1 for a root, false for an unknown coroutine. */
        public static function getPcid(int $cid = 0): int|false {}

        /** Null for an unknown coroutine. */
        public static function getContext(int $cid = 0): ?Coroutine\Context {}

        /** The root of the coroutine's tree. With no ancestor, its own id or false. */
        public static function getTopId(?int $cid = null, bool $unableToFindReturnSelfId = true): int|false {}
    }
}

namespace OxPHP\Coroutine {
    /**
     * One coroutine's store, released when it ends. The id 0 names the running coroutine.
     *
     * @extends \ArrayObject<string, mixed>
     */
    final class Context extends \ArrayObject
    {
        /** @throws \ValueError for an unknown coroutine */
        public static function set(string $key, mixed $value, int $id = 0): void {}

        public static function get(string $key, mixed $default = null, int $id = 0): mixed {}

        public static function has(string $key, int $id = 0): bool {}

        public static function remove(string $key, int $id = 0): void {}

        /**
         * Copies another store, or some of its keys, in place of this one's contents or over them.
         *
         * @param list<string> $keys
         */
        public static function copy(int $fromCoroutineId, array $keys = [], bool $merge = false): void {}

        public static function all(int $id = 0): ?Context {}

        /** One value per key for the whole tree, made by the first caller. */
        public static function singleton(string $key, callable $factory): mixed {}
    }

    /**
     * A bounded queue between the coroutines of one process. Only a positive timeout is a limit.
     *
     * @property-read int $capacity
     * @property-read int $errCode 0, or -1 after a timeout, or -2 after a call that found it closed
     */
    final class Channel
    {
        public function __construct(int $capacity = 1) {}

        /** Waits while it is full. False on a timeout, or if it is closed. */
        public function push(mixed $data, float $timeout = -1.0): bool {}

        /** Waits while it is empty. False on a timeout, or if it is closed and drained. */
        public function pop(float $timeout = -1.0): mixed {}

        public function close(): bool {}

        public function length(): int {}

        public function isEmpty(): bool {}

        public function isFull(): bool {}

        /** @return array{consumer_num: int, producer_num: int, queue_num: int} */
        public function stats(): array {}

        public function __get(string $name): int {}

        public function __isset(string $name): bool {}

        /** @throws \Error always */
        public function __set(string $name, mixed $value): void {}
    }

    interface ConnectionPoolInterface
    {
        /**
         * Lends a connection, waiting for one if need be. Only a positive timeout is a limit.
         *
         * @throws \RuntimeException on a timeout, or if the pool is closed
         */
        public function pop(float $timeout = -1.0): mixed;

        /** The same as pop(). */
        public function get(float $timeout = -1.0): mixed;

        /**
         * Takes a connection back. Null reports a borrowed one as broken.
         *
         * @throws \LogicException if it is not on loan
         */
        public function put(mixed $connection): void;

        /** Opens connections until this many are idle, or the pool is at its limit. */
        public function fill(?int $size = null): void;

        /** How many connections are idle. */
        public function length(): int;

        public function isEmpty(): bool;

        public function isFull(): bool;

        /** @return array{consumer_num: int, producer_num: int, queue_num: int, lent_num: int, max_size: int} */
        public function stats(): array;

        /** Closes the idle connections and fails the waiters. Lent ones are closed on their return. */
        public function close(): bool;

        public function getConfig(): mixed;
    }

    /** At most $max_size connections for the coroutines of one process. */
    abstract class ConnectionPool implements ConnectionPoolInterface
    {
        public const DEFAULT_SIZE = 10;

        /** $default_fill connections are opened at worker start, or at once if that has passed. */
        public function __construct(int $max_size = self::DEFAULT_SIZE, ?int $default_fill = null) {}

        public function pop(float $timeout = -1.0): mixed {}

        public function get(float $timeout = -1.0): mixed {}

        public function put(mixed $connection): void {}

        public function fill(?int $size = null): void {}

        public function length(): int {}

        public function isEmpty(): bool {}

        public function isFull(): bool {}

        public function stats(): array {}

        public function close(): bool {}

        public function getConfig(): mixed {}

        abstract protected function createConnection(): mixed;

        abstract protected function closeConnection(mixed $connection): void;

        /** Whether it is usable. An exception counts as false. */
        abstract protected function connectionDetection(mixed $connection): bool;

        /** This and the next two handle PDO and mysqli, and do nothing for other types. */
        protected function beginTransaction(mixed $connection): void {}

        protected function commitTransaction(mixed $connection): void {}

        protected function rollBackTransaction(mixed $connection): void {}
    }

    /**
     * Pools by name, whatever its case. Other calls go to the default pool.
     *
     * @mixin ConnectionPoolInterface
     */
    abstract class ChannelManager
    {
        /** @param array<string, mixed> $channels what createPool() gets, by name */
        public function __construct(array $channels, string $defaultChannel) {}

        abstract protected function createPool(mixed $config): ConnectionPoolInterface;

        /** @throws \LogicException in a request, if the manager was built before serving */
        public function addChannel(string $name, ConnectionPoolInterface $channel): void {}

        /** @throws ChannelNotFoundException */
        public function getChannel(?string $channel_name = null): ConnectionPoolInterface {}

        public function hasChannel(string $channel_name): bool {}

        /** @throws \LogicException in a request, if the manager was built before serving */
        public function setDefaultChannel(string $channel_name): void {}

        /** @throws \BadMethodCallException if the default pool has no such method */
        public function __call(string $name, array $arguments): mixed {}
    }

    class ChannelNotFoundException extends \RuntimeException {}

    /** One coroutine's transaction. During it, each pool lends that coroutine the same connection. */
    final class ConnectManager
    {
        /** That of the running coroutine. */
        public static function factory(): static {}

        /** @throws \RuntimeException if one has already begun */
        public function startTransaction(): void {}

        /** The same as startTransaction(). */
        public function start(): void {}

        /** Pool by pool, in order of first use. After a failure the rest roll back. */
        public function commit(): void {}

        /** Does nothing outside a transaction. */
        public function rollBack(): void {}

        public function inTransaction(): bool {}
    }
}

namespace OxPHP\WebSocket {
    final class Event
    {
        /** `message` or `close`. */
        public readonly string $type;
        /** The message, or the reason of the close. */
        public readonly string $data;
        public readonly bool $binary;
        /** The id that oxphp_websocket_accept() has returned. */
        public readonly string $connection;
        public readonly string $context;
        /** The close code, which is 1006 for a lost connection. 0 for a message. */
        public readonly int $code;
    }
}

namespace OxPHP\Async {
    class AsyncException extends \Exception {}

    /** Only oxphp_async_await_any() fills its lists. */
    class TimeoutException extends AsyncException
    {
        private $partialErrors = [];
        private $cancelledPromiseIds = [];

        /** @return array<int, \Throwable> By promise id. */
        public function getPartialErrors(): array {}

        /** @return list<int> */
        public function getCancelledPromiseIds(): array {}
    }

    /** Every task given to oxphp_async_await_any() has failed. */
    class AggregateAsyncException extends AsyncException
    {
        private $errors = [];
        private $errorMap = [];
        private $promiseIds = [];

        /** @return list<\Throwable> In input order. */
        public function getErrors(): array {}

        /** @return array<int, \Throwable> By promise id. */
        public function getErrorMap(): array {}

        /** @return list<int> */
        public function getPromiseIds(): array {}
    }
}

namespace OxPHP\Apm {
    /** Makes each call a span while APM is on. */
    #[\Attribute(\Attribute::TARGET_CLASS | \Attribute::TARGET_FUNCTION | \Attribute::TARGET_METHOD)]
    final class Trace {}
}

namespace OxPHP\Decorator {
    interface AttributeInterface
    {
        /** If it throws, the function's body does not run. */
        public function before(Context $ctx): void;

        /** Runs as a `finally` block would. */
        public function after(Context $ctx): void;
    }

    /** One decorated call. */
    final class Context
    {
        /** `Class::method`, or the function's name. */
        public readonly string $target;
        public readonly string $class;
        public readonly string $method;
        public readonly string $function;
        /** spl_object_id($this), or 0. */
        public readonly int $objectId;
        public readonly string $requestId;
        public readonly string $traceId;

        /** @return list<mixed> */
        public function getParams(): array {}

        public function getResult(): mixed {}

        /** Whether the body has returned. */
        public function hasResult(): bool {}
    }

    /** Lets the decorators of a class reach the methods of this trait or parent class. */
    #[\Attribute(\Attribute::TARGET_CLASS | \Attribute::TARGET_FUNCTION | \Attribute::TARGET_METHOD)]
    final class Decoratable {}

    /** For before() to refuse a call. */
    class RejectedException extends \Exception {}

    /** More than 256 decorated calls are nested. */
    class StackOverflowException extends \Exception {}
}

namespace OxPHP\Shared {
    use OxPHP\Async\AsyncException;

    /** A handle on something that all workers share. Only the classes here can implement it. */
    interface Shareable {}

    class SharedException extends \Exception {}

    /** A bad value, key, argument or factory result. */
    class TypeException extends SharedException {}

    /** The write would make an entry contain itself, or the search for that was too long. */
    class CycleException extends TypeException {}

    class CapacityException extends SharedException {}

    class ValueTooLargeException extends SharedException {}

    class StaleHandleException extends SharedException {}

    class UninitializedException extends SharedException {}

    class InvalidOrderingException extends SharedException {}

    class PoisonedException extends SharedException {}

    class CorruptedMutexException extends SharedException {}

    class ClosedException extends SharedException {}

    class ContentionException extends AsyncException {}

    class OperationTimeoutException extends AsyncException {}

    class DeadlockException extends AsyncException {}

    enum Ordering: int
    {
        case Relaxed = 0;
        case Acquire = 1;
        case Release = 2;
        case AcqRel = 3;
        case SeqCst = 4;
    }

    /** A 64-bit integer that wraps. */
    final class Counter implements Shareable
    {
        public function __construct(int $initial = 0) {}

        public function get(): int {}

        /** Returns the new value. */
        public function add(int $delta = 1): int {}

        /** Returns the previous value. */
        public function set(int $value): int {}

        public function compareAndSet(int $expect, int $new): bool {}

        public function id(): int {}

        /** @throws SharedException always */
        public function __clone(): void {}
    }

    /** A 64-bit integer with memory orderings. `swap` and each `fetch` return the previous value. */
    final class Atomic implements Shareable
    {
        public function __construct(int $initial = 0) {}

        public function load(Ordering $order = Ordering::SeqCst): int {}

        public function store(int $value, Ordering $order = Ordering::SeqCst): void {}

        public function swap(int $value, Ordering $order = Ordering::SeqCst): int {}

        public function fetchAdd(int $delta, Ordering $order = Ordering::SeqCst): int {}

        public function fetchSub(int $delta, Ordering $order = Ordering::SeqCst): int {}

        public function fetchAnd(int $mask, Ordering $order = Ordering::SeqCst): int {}

        public function fetchOr(int $mask, Ordering $order = Ordering::SeqCst): int {}

        public function fetchXor(int $mask, Ordering $order = Ordering::SeqCst): int {}

        public function compareAndSet(int $expect, int $new, Ordering $success = Ordering::SeqCst, Ordering $failure = Ordering::SeqCst): bool {}

        public function id(): int {}

        /** @throws SharedException always */
        public function __clone(): void {}
    }

    /** A boolean with memory orderings. */
    final class Flag implements Shareable
    {
        public function __construct(bool $initial = false) {}

        public function load(Ordering $order = Ordering::SeqCst): bool {}

        public function store(bool $value, Ordering $order = Ordering::SeqCst): void {}

        /** Returns the previous value. */
        public function swap(bool $value, Ordering $order = Ordering::SeqCst): bool {}

        public function compareAndSet(bool $expect, bool $new, Ordering $success = Ordering::SeqCst, Ordering $failure = Ordering::SeqCst): bool {}

        public function id(): int {}

        /** @throws SharedException always */
        public function __clone(): void {}
    }

    /** Keys are never coerced, and null means absent. Each operation on one key is atomic. */
    final class Map implements Shareable
    {
        public function __construct(?int $maxEntries = null) {}

        public function get(int|string $key): mixed {}

        public function set(int|string $key, mixed $value): void {}

        /** Returns the existing value, or null if it has inserted. */
        public function setIfAbsent(int|string $key, mixed $value): mixed {}

        /** Returns the previous value. */
        public function swap(int|string $key, mixed $value): mixed {}

        /** Removes the key, and returns its value. */
        public function pop(int|string $key): mixed {}

        public function remove(int|string $key): bool {}

        /** A null `$expected` inserts, and a null `$new` removes. */
        public function compareAndSet(int|string $key, mixed $expected, mixed $new): bool {}

        /** Reads each key when the iteration reaches it, and skips those that are absent. */
        public function getMany(iterable $keys): \Iterator {}

        public function setMany(iterable $entries): int {}

        public function removeMany(iterable $keys): int {}

        public function clear(): int {}

        public function count(): int {}

        public function maxEntries(): ?int {}

        /** Calls `$fn($key, $value)` with no lock held, until it returns false. */
        public function forEach(callable $fn): void {}

        public function id(): int {}

        /** @throws SharedException always */
        public function __clone(): void {}
    }

    /** A bounded queue. Each item goes to one receiver. */
    final class Channel implements Shareable, \Countable
    {
        public function __construct(int $capacity) {}

        public function trySend(mixed $value): Channel\SendResult {}

        public function send(mixed $value): Channel\SendResult {}

        public function sendTimeout(mixed $value, int $ms): Channel\SendResult {}

        public function tryRecv(): Channel\RecvResult {}

        public function recv(): Channel\RecvResult {}

        public function recvTimeout(int $ms): Channel\RecvResult {}

        /** Returns how many were accepted in time. */
        public function sendMany(array $values, int $ms): int {}

        /** Gathers items until it has `$max`, the time is up, or the channel is closed and empty. */
        public function recvMany(int $max, int $ms): array {}

        /** True for the call that closed it. */
        public function close(): bool {}

        public function isClosed(): bool {}

        public function count(): int {}

        public function id(): int {}

        /** @throws SharedException always */
        public function __clone(): void {}
    }

    /** A value that `$fn` gets by reference. Its changes are stored when it returns or throws. */
    final class Mutex implements Shareable
    {
        public function __construct(mixed $initial = null) {}

        public function withLock(callable $fn): mixed {}

        /** @throws ContentionException if it is held */
        public function tryWithLock(callable $fn): mixed {}

        /** @throws OperationTimeoutException */
        public function withLockTimeout(callable $fn, int $ms): mixed {}

        public function id(): int {}

        /** @throws SharedException always */
        public function __clone(): void {}
    }

    /** A value that is set once. */
    final class Once implements Shareable
    {
        public function __construct(Once\FailureMode $onFactoryError = Once\FailureMode::Reset) {}

        public function status(): Once\Status {}

        /** @throws UninitializedException|PoisonedException */
        public function get(): mixed {}

        public function trySet(mixed $value): bool {}

        /** One caller runs the factory, and the others wait for its value. */
        public function getOrInit(callable $factory): mixed {}

        public function id(): int {}

        /** @throws SharedException always */
        public function __clone(): void {}
    }

    /** Objects that stay in the process that made them, under one budget for the whole server. */
    final class Pool implements Shareable
    {
        /** With an `$idleTimeoutMs` of 0, idle resources never expire. */
        public function __construct(callable $factory, ?callable $destroy = null, int $maxSize = 32, int $idleTimeoutMs = 300000) {}

        public function acquire(): Pool\Handle {}

        public function tryAcquire(): ?Pool\Handle {}

        /** @throws OperationTimeoutException */
        public function acquireTimeout(int $ms): Pool\Handle {}

        /** Passes the resource to `$body`, then releases it. */
        public function with(callable $body): mixed {}

        public function withTimeout(callable $body, int $ms): mixed {}

        /** Destroys this process's idle resources, and returns their number. */
        public function evict(): int {}

        public function stats(): Pool\Stats {}

        public function count(): int {}

        public function id(): int {}

        /** @throws SharedException always */
        public function __clone(): void {}
    }

    /** Entries by name. On a miss, one caller runs the factory while the others wait. */
    final class Registry
    {
        /** @throws SharedException always */
        public function __construct() {}

        public static function counter(string $key, callable $factory): Counter {}

        public static function atomic(string $key, callable $factory): Atomic {}

        public static function flag(string $key, callable $factory): Flag {}

        public static function map(string $key, callable $factory): Map {}

        public static function channel(string $key, callable $factory): Channel {}

        public static function mutex(string $key, callable $factory): Mutex {}

        public static function once(string $key, callable $factory): Once {}

        public static function pool(string $key, callable $factory): Pool {}

        public static function global(string $key, callable $factory): Shareable {}

        /** Frees the name. Existing handles keep the entry. */
        public static function remove(string $key): bool {}

        /** @return list<string> */
        public static function keys(): array {}

        /** All entries, with or without a name. */
        public static function count(): int {}

        /** The bytes that count against `SHARED_MAX_BYTES`. */
        public static function memoryUsage(): int {}
    }
}

namespace OxPHP\Shared\Map {
    /** What `Map::getMany()` returns. */
    final class KeyCursor implements \Iterator
    {
        public function current(): mixed {}

        public function key(): mixed {}

        public function valid(): bool {}

        public function next(): void {}

        public function rewind(): void {}
    }
}

namespace OxPHP\Shared\Channel {
    enum SendStatus
    {
        case Ok;
        case Full;
        case Timeout;
        case Closed;
    }

    final class SendResult
    {
        public function status(): SendStatus {}

        public function isOk(): bool {}

        public function isFull(): bool {}

        public function isTimeout(): bool {}

        public function isClosed(): bool {}
    }

    enum RecvStatus
    {
        case Ok;
        case Empty;
        case Timeout;
        case Closed;
    }

    final class RecvResult
    {
        public function status(): RecvStatus {}

        public function isOk(): bool {}

        public function isEmpty(): bool {}

        public function isTimeout(): bool {}

        public function isClosed(): bool {}

        /** @throws \OxPHP\Shared\SharedException unless the status is Ok */
        public function value(): mixed {}

        public function valueOr(mixed $default): mixed {}
    }
}

namespace OxPHP\Shared\Pool {
    final class Handle
    {
        /** @throws \OxPHP\Shared\StaleHandleException once it is released */
        public function get(): mixed {}

        public function release(): void {}

        public function __destruct() {}

        /** @throws \OxPHP\Shared\SharedException always */
        public function __clone(): void {}
    }

    final class Stats
    {
        public function inUse(): int {}

        public function idle(): int {}

        public function waiting(): int {}

        public function size(): int {}

        public function maxSize(): int {}

        public function utilization(): float {}
    }
}

namespace OxPHP\Shared\Once {
    /** What an exception from the factory does to the cell. */
    enum FailureMode: int
    {
        case Reset = 0;
        case Poison = 1;
    }

    enum Status
    {
        case Uninitialized;
        case Pending;
        case Ready;
        case Poisoned;
    }
}

namespace OxPHP\Profile {
    /** Whether the request is being profiled, and not paused. */
    function is_active(): bool {}

    /** Profiles the request from here on, if the profiler is enabled. */
    function start(): void {}

    /** Records no new spans. The run is still stored. */
    function stop(): void {}

    /** The same as stop(). */
    function pause(): void {}

    /** Undoes pause() or stop(). It starts no run. */
    function resume(): void {}

    /**
     * Adds an event to the innermost open span.
     *
     * @param array<string, scalar|null>|null $attrs
     */
    function mark(string $label, ?array $attrs = null): void {}

    /** Sets the attribute `metric.<name>` of the innermost open span. */
    function metric(string $name, float $value): void {}

    /** Recorded in a run even where the depth limit or a #[Sample] would skip it. */
    #[\Attribute(\Attribute::TARGET_CLASS | \Attribute::TARGET_FUNCTION | \Attribute::TARGET_METHOD)]
    final class Profile
    {
        public function __construct() {}
    }

    /** No span. Its callees attach to the nearest recorded caller. */
    #[\Attribute(\Attribute::TARGET_CLASS | \Attribute::TARGET_FUNCTION | \Attribute::TARGET_METHOD)]
    final class Exclude
    {
        public function __construct() {}
    }

    /** Keeps this share of the calls, each with its callees. */
    #[\Attribute(\Attribute::TARGET_CLASS | \Attribute::TARGET_FUNCTION | \Attribute::TARGET_METHOD)]
    final class Sample
    {
        public function __construct(float $rate) {}
    }

    /** Sets an attribute of the span. */
    #[\Attribute(\Attribute::TARGET_CLASS | \Attribute::TARGET_FUNCTION | \Attribute::TARGET_METHOD | \Attribute::IS_REPEATABLE)]
    final class Tag
    {
        public function __construct(string $key, string $value) {}
    }

    /** A `mark` event on entry, by default with the function's name. */
    #[\Attribute(\Attribute::TARGET_CLASS | \Attribute::TARGET_FUNCTION | \Attribute::TARGET_METHOD | \Attribute::IS_REPEATABLE)]
    final class Mark
    {
        public function __construct(?string $label = null) {}
    }

    /** A `slow` event if a call takes this long. */
    #[\Attribute(\Attribute::TARGET_CLASS | \Attribute::TARGET_FUNCTION | \Attribute::TARGET_METHOD | \Attribute::IS_REPEATABLE)]
    final class SlowThreshold
    {
        public function __construct(int $ms = 100) {}
    }

    /** A `memory_spike` event if memory grows by this many KiB in a call. */
    #[\Attribute(\Attribute::TARGET_CLASS | \Attribute::TARGET_FUNCTION | \Attribute::TARGET_METHOD | \Attribute::IS_REPEATABLE)]
    final class MemoryThreshold
    {
        public function __construct(int $kb = 64) {}
    }
}
