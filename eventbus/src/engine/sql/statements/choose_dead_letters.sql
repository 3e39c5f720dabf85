with chosen as (
    select * from eventbus.delivery
    where dead and (published_at, position, lane) > ($7, $8, $9)
        and ($1 is null or consumer = (select owner.key from eventbus.consumer as owner where owner.id = $1))
        and ($2 is null or cause = $2)
        and ($3 is null or strpos(last_error, $3) > 0)
        and ($4 is null or name = $4)
        and ($5 is null or published_at >= $5)
        and ($6 is null or published_at <= $6)
        and ($10 is null or reference = $10)
)
