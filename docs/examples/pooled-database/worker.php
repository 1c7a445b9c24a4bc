<?php
// A small bank on MariaDB or PostgreSQL. ../../coroutines.md says how to run it.

declare(strict_types=1);

use OxPHP\Coroutine\{Channel, ConnectionPool, ConnectManager};

use function OxPHP\go;

final class Database extends ConnectionPool
{
    public function __construct(private readonly string $dsn)
    {
        parent::__construct(max_size: 8, default_fill: 2);
    }

    protected function createConnection(): PDO
    {
        return new PDO($this->dsn);
    }

    /** PDO closes when its last reference goes. */
    protected function closeConnection(mixed $connection): void {}

    protected function connectionDetection(mixed $connection): bool
    {
        return $connection->query('SELECT 1') !== false;
    }

    /** The first value of a query, or how many rows a statement has changed. */
    public function run(string $sql, int ...$values): int
    {
        $connection = $this->pop(timeout: 5);
        try {
            $statement = $connection->prepare($sql);
            $statement->execute($values);
            return $statement->columnCount() ? (int) $statement->fetchColumn() : $statement->rowCount();
        } finally {
            $this->put($connection);
        }
    }
}

/** Two queries at the same time, each on a connection of its own. */
function summary(Database $db): array
{
    $results = new Channel(2);
    foreach (['total' => 'SUM(balance)', 'highest' => 'MAX(balance)'] as $name => $column) {
        go(function () use ($db, $results, $name, $column): void {
            try {
                $results->push([$name => $db->run("SELECT $column FROM accounts")]);
            } catch (Throwable $error) {
                $results->push($error);
            }
        });
    }
    $next = fn (): array => is_array($result = $results->pop()) ? $result : throw $result;
    return $next() + $next();
}

/** Both statements use one connection, whatever other requests do meanwhile. */
function transfer(Database $db, int $from, int $to, int $amount): bool
{
    if ($amount <= 0 || $from === $to) {
        return false;
    }
    $changes = [$from => -$amount, $to => $amount];
    // Rows that are locked in one order cannot deadlock.
    ksort($changes);

    // If a statement throws, the end of the request rolls back.
    $transaction = ConnectManager::factory();
    $transaction->start();
    foreach ($changes as $id => $change) {
        $sql = 'UPDATE accounts SET balance = balance + ? WHERE id = ? AND balance + ? >= 0';
        if ($db->run($sql, $change, $id, $change) !== 1) {
            $transaction->rollBack();
            return false;
        }
    }
    $transaction->commit();
    return true;
}

$db = new Database(getenv('DATABASE_DSN') ?: throw new RuntimeException('DATABASE_DSN is not set'));

oxphp_worker(function () use ($db): void {
    $field = fn (string $name): int => (int) ($_POST[$name] ?? 0);
    if ($_SERVER['REQUEST_METHOD'] === 'POST' && !transfer($db, $field('from'), $field('to'), $field('amount'))) {
        http_response_code(422);
    }
    header('Content-Type: application/json');
    echo json_encode(summary($db));
});
