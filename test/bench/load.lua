-- The load for wrk. Its arguments: files with the body (@ID@ where the id goes), the headers and the bearer tokens,
-- which take turns; then text that must stand near the end of every answer, and the least length of one.
local before, after, expected, least
local heads, id = {}, 0
wrong = 0

local function read(path)
  local file = assert(io.open(path))
  return file:read("*a")
end

function init(args)
  before, after = read(args[1]):match("^(.-)@ID@(.*)$")
  expected, least = args[4], tonumber(args[5])
  local header, length = read(args[2]), #before + 9 + #after
  for token in io.lines(args[3]) do
    heads[#heads + 1] = "POST " .. wrk.path .. " HTTP/1.1\r\nHost: " .. wrk.host .. "\r\n" .. header
      .. "Authorization: Bearer " .. token .. "\r\nContent-Length: " .. length .. "\r\n\r\n" .. before
  end
end

function request()
  id = id + 1
  return heads[id % #heads + 1] .. (100000000 + id) .. after
end

function response(status, _, body)
  if status > 202 or #body < least or not body:sub(-600):find(expected, 1, true) then
    wrong = wrong + 1
    sample = status .. " " .. body:sub(1, 400)
  end
end

local threads = {}
function setup(thread) threads[#threads + 1] = thread end

function done(summary, latency)
  local errors = summary.errors
  io.write(string.format("RESULT %d %d %d %d %d\n%s\n", summary.requests, summary.duration,
    threads[1]:get("wrong") + errors.connect + errors.read + errors.write, latency:percentile(50), latency:percentile(99), threads[1]:get("sample") or ""))
end
