-- Posts the file named after `--`, if any, and ends with one line of JSON.

function init(args)
  if args[1] then
    wrk.method = "POST"
    wrk.body = assert(io.open(args[1], "rb")):read("*a")
  end
end

function done(summary, latency)
  local failures = 0
  for _, count in pairs(summary.errors) do
    failures = failures + count
  end
  print(string.format('{"requests":%d,"failures":%d,"micros":%d,"p50":%d,"p99":%d}',
    summary.requests, failures, summary.duration, latency:percentile(50), latency:percentile(99)))
end
