-- What an attempt has used, as its agent reported it. A batch has the sum of its members' times and their highest peak.
alter table attempts add cpu_seconds float8, add peak_memory_bytes bigint;
alter table batches add cpu_seconds float8, add peak_memory_bytes bigint;
